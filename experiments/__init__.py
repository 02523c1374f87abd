"""Running agents in environments.

`induct.run` enters at `runner.py`. An environment with a table of outcomes goes to `sweep.py`, which
shares the seeds among jobs that each run the compiled loop of `loop.py`. Any other goes to
`stepwise.py`, which drives a `Learner` from Python. `rollout.py` simulates a fixed policy, and
`paper/` holds the paper's experiments.
"""
