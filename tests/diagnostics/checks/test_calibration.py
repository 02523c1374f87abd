import induct as ii


def test_calibration(exact, printed, belief):
    assert ii.check_calibration(exact, belief, simulations=60, progress=False).passed
    found = ii.check_calibration(printed, belief, simulations=15, draws=400, progress=False)
    assert found.passed is False and "too narrow" in found.sentence
    assert found.data["prior_sbc"]["start_value"].shape == (1, 15)
    assert found.plot().axes
