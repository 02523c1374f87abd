import induct as ii


def test_the_printed_algorithm_is_too_narrow(exact, printed, belief):
    assert ii.check_method(exact, belief).passed
    found = ii.check_method(printed, belief)
    assert found.passed is False and "too narrow" in found.sentence
    assert found.table.loc["start value", "sd ratio"] < 0.3


def test_a_shifted_posterior_is_off_centre(exact, belief):
    shifted, draws = exact.copy(), exact["posterior"]["start_value"]
    shifted["posterior"]["start_value"] = draws + draws.std()
    assert "off centre" in ii.check_method(shifted, belief).sentence
