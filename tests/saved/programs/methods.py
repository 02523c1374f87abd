import induct as ii

belief = ii.fit(ii.simulate("nchain", steps=300), "paper")
exact, printed = (
    ii.evaluate(belief, "uniform", discount=0.99, horizon=100, method=method).posterior.start_value
    for method in ("1", "1-paper")
)
assert printed.std() < 0.25 * exact.std()


best = ii.plan(belief, discount=0.9, objective=ii.CVaR(0.1))
print(best.policy)
