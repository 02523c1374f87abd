import induct as ii

runs = ii.run("nchain", "psrl", prior="paper", steps=10_000, seeds=8)
print(runs.regret.isel(step=-1).mean("seed"))
