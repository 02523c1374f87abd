"""Every public call, on a small and a large simulated problem. `speed.py calls` runs this."""

import sys
import tempfile
import time
from contextlib import chdir, suppress

import induct as ii

# The environment and the rows of its log.
SMALL, LARGE = ("lavalake-5x7", 2000), ("random:1000", 200_000)


def learn(env, steps=200):
    learner = ii.Learner("bbi", len(env.states), len(env.actions))
    for step in range(steps):
        state = step % len(env.states)
        action = learner.act(state)
        learner.observe(
            state, action, env.reward[state, action, 0], env.next_state[state, action, 0], False
        )


def drawn(plot, *arguments):
    return lambda: plot(*arguments).savefig("figure.png")


def public_calls(name, rows):
    """Yields each call's name and a function, and is sent what that function gave."""
    asked = {"discount": 0.99, "progress": False}
    env = yield "environment", lambda: ii.environment(name)
    simulated = yield "simulate", lambda: ii.simulate(env, steps=rows)
    simulated.to_frame().to_csv("log.csv", index=False)
    log = yield "read_log", lambda: ii.read_log("log.csv")
    belief = yield "fit", lambda: ii.fit(log)
    yield "Belief.update", lambda: belief.update(log)
    post = yield "evaluate", lambda: ii.evaluate(belief, **asked)
    staged = yield "evaluate, horizon 50", lambda: ii.evaluate(belief, horizon=50, **asked)
    yield "compare", lambda: ii.compare(belief, "uniform", **asked)
    best = yield "plan", lambda: ii.plan(belief, **asked)
    yield "plan, CVaR", lambda: ii.plan(belief, objective="cvar:0.1", **asked)
    yield "save", lambda: ii.save(post, "value.nc")
    yield "load", lambda: ii.load("value.nc")
    yield "probability_best", lambda: ii.probability_best(post)
    yield "check_weights", lambda: ii.check_weights(post)
    yield "check_markov", lambda: ii.check_markov(log)
    yield "check_predictive", lambda: ii.check_predictive(belief)
    yield "check_prior_share", lambda: ii.check_prior_share(post, belief)
    yield "uncertainty_sources", lambda: ii.uncertainty_sources(post, belief)
    yield "check_method", lambda: ii.check_method(post, belief)
    yield "check_calibration", lambda: ii.check_calibration(post, belief, progress=False)
    sparse = ii.priors.Prior(ii.priors.Dirichlet(total=1), ii.priors.NormalGamma())
    yield "compare_priors", lambda: ii.compare_priors(belief, [sparse])
    yield "check_sensitivity", lambda: ii.check_sensitivity(post, belief, [sparse])
    conjugate = ii.fit(log, "paper")
    yield "evaluate, paper's prior", lambda: ii.evaluate(conjugate, **asked)
    chain = ii.fit(ii.simulate("nchain", steps=rows), "paper")
    on_chain = ii.evaluate(chain, **asked)
    yield "check_power_scaling, on NChain", lambda: ii.check_power_scaling(on_chain, chain)
    yield "diagnose", lambda: ii.diagnose(post, belief)
    yield "report", lambda: ii.report(best, "report.html")
    yield "plot_tightening", drawn(ii.plot_tightening, post, belief)
    for plot in (ii.plot_value, ii.plot_states, ii.plot_q, ii.plot_best_action):
        yield plot.__name__, drawn(plot, post)
    yield "plot_stages", drawn(ii.plot_stages, staged)
    yield "plot_grid", drawn(ii.plot_grid, post, env)
    runs = yield "run, 10,000 steps", lambda: ii.run(env, steps=10_000, progress=False)
    yield "plot_learning", drawn(ii.plot_learning, runs)
    yield "Learner, 200 steps", lambda: learn(env)


def timed(name, rows, repeats):
    """Each call's seconds on the clock, the first time and on any repeats."""
    script, result = public_calls(name, rows), None
    with tempfile.TemporaryDirectory() as folder, chdir(folder), suppress(StopIteration):
        while True:
            label, call = script.send(result)
            times = []
            for _ in range(1 + repeats):
                started, outcome = time.perf_counter(), ""
                try:
                    result = call()
                except ValueError:
                    outcome = ", refused"
                times.append(f"{time.perf_counter() - started:.1f}{outcome}")
            print(name, label, *times, file=sys.stderr, flush=True)
            yield label, times


def calls():
    small, large = dict(timed(*SMALL, repeats=1)), dict(timed(*LARGE, repeats=0))
    columns = ("Call", "Small, first", "Small, again", "Large, first")
    for label, times in small.items():
        yield dict(zip(columns, (label, *times, *large[label]), strict=True))
