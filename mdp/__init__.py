"""MDPs as arrays: their Bellman operators, their sufficient statistics and their solvers."""
