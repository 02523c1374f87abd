import induct as ii

belief = ii.fit(ii.simulate("nchain", steps=3000), "paper")
posterior = ii.evaluate(belief, "uniform", discount=0.95, horizon=30, start=0, draws=400)
verdict = ii.diagnose(posterior, belief)
print(verdict)
assert verdict.passed
verdict["uncertainty"].plot().savefig("sources.png")
ii.report(posterior, "value.html")
