import induct as ii


def test_sensitivity(exact, belief, stubborn):
    assert ii.check_sensitivity(
        exact, belief, ii.priors.Prior(ii.priors.Dirichlet(0.2), ii.priors.NormalGamma())
    ).passed
    found = ii.check_sensitivity(exact, belief, {"stubborn": stubborn})
    assert found.passed is False and list(found.table.index) == ["current", "stubborn"]
    assert found.plot().axes
