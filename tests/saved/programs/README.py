import induct as ii

log = ii.simulate("nchain", steps=2000)  # or ii.read_log("visits.csv")
belief = ii.fit(log)  # or prior="paper", a TOML file, a NumPyro model
posterior = ii.evaluate(belief, "logged", discount=0.99)  # an ArviZ DataTree
print(posterior.posterior.start_value.quantile([0.05, 0.95]).values)

best = ii.plan(belief, discount=0.99)  # or objective=ii.CVaR(0.1)
print(best)  # the policy, its cross-fitted value, and its gain over the logged policy
