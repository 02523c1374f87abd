"""Debiasing: removing the prior's pull from the draws of a policy's value.

A hierarchical prior pulls each pair a little towards the average pair. Along a path these pulls add
up while the noise averages out, so the posterior can be narrow and miss the truth. The one-step
correction (Yiu, Fong, Holmes and Rousseau, "Semiparametric posterior corrections") turns a draw V into

    V + (I - γ P̂)⁻¹ (δ + ε)

P̂ is the log's own transition matrix, δ the mean logged Bellman residual of V at each tried pair, and
ε that mean's sampling error. Untried pairs keep their posterior draw, and have δ = ε = 0.

V cancels from the tried pairs, so the corrected draw is the value in an MDP that has the log's own
frequencies there, with ε added to its rewards. It takes one solve, as an uncorrected draw does.

| Module | Holds |
|---|---|
| `count_model` | The log's own transitions and rewards |
| `errors` | ε |
| `bounds` | The range that the rewards allow a value |
| `values` | The corrected draws |
"""
