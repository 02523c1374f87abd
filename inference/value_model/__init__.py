"""The posterior of a `ValueModel` by importance sampling and SMC, for Methods 2, 3, 2b and 3b.

From the entry point down:

- `method` sets up one target for each chain, and hands them to one of the next two.
- `infinite_horizon` samples Methods 2b and 3b. `convergence` judges its weights and chains.
- `finite_horizon` samples Methods 2 and 3, by a backward pass whose step is in `stage`.
- `smc` is the tempered SMC sampler that both use where importance sampling fails.
- `target` is the distribution to be sampled: the value prior times P(D | V).
- `prior_sites` runs the value prior, and `likelihood` estimates P(D | V), with the help of
  `traced_link` and `dirichlet_multinomial`.
"""
