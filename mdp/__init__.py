"""MDPs as arrays: their Bellman operators, their sufficient statistics and their solvers.

A log sees few of the states x actions x states transitions, so most arrays here are flat and
sparse. The first five modules define the terms of that layout; read them in this order.

| Module | Defines |
|---|---|
| `space` | The states and actions; a *pair*; *padding* |
| `numerics.segments` | A *segment*, which groups the items of a flat array |
| `stats` | The sufficient statistics; an *outcome*; a *slot* |
| `steps`, `tabulate` | A log's steps, and their sums; a *censored* step; a *gap* |
| `rows` | A *row*, which is a pair that a computation needs |
| `kernels` | Transition probabilities of rows, in three forms of storage |
| `censored_kernels`, `gaps` | What censored steps and gaps add to them |
| `core` | A batch of MDP draws and its Bellman operators |
| `solvers`, `control` | The value of a policy, and the optimal policy |
"""
