"""The posterior of a `ValueModel` by importance sampling and SMC, for Methods 2, 3, 2b and 3b."""
