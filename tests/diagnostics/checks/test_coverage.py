import induct as ii


def test_an_untried_action_is_flagged(evaluate_uniform, exact, belief):
    assert ii.diagnose(exact).passed
    frame = belief.log.to_frame().drop(columns=["episode", "truncated", "terminated"])
    blind = ii.fit(frame.query("state != 1 or action != 1"), "paper")
    assert ii.diagnose(evaluate_uniform(blind)).failed == ["coverage"]
