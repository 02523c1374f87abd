"""`induct` has every name that release 0.1.0 exported, and each is the same kind of thing."""

import importlib
import inspect
import pkgutil

import pytest

import induct as ii

SUBPACKAGES = "agents diagnostics environments priors".split()
CLASSES = (
    "Belief CVaR Finding InferenceError Learner Log Mean Optimism Plan Quantile Verdict".split()
)
FUNCTIONS = """
    compare diagnose environment evaluate fit load plan read_log report run save simulate
    check_calibration check_markov check_method check_power_scaling check_predictive
    check_prior_share check_sensitivity check_weights compare_priors probability_best
    uncertainty_sources
    plot_best_action plot_grid plot_learning plot_q plot_stages plot_states plot_tightening
    plot_value
""".split()


def test_the_released_names_are_listed():
    released = {*SUBPACKAGES, *CLASSES, *FUNCTIONS}
    assert released <= set(dir(ii)) and released <= set(ii.__all__)


@pytest.mark.parametrize(
    ("names", "is_of_kind"),
    [(SUBPACKAGES, inspect.ismodule), (CLASSES, inspect.isclass), (FUNCTIONS, inspect.isfunction)],
    ids=["subpackages", "classes", "functions"],
)
def test_no_module_hides_an_export(names, is_of_kind):
    """Importing a module called `induct.plan` would put that module in the function's place."""
    for module in pkgutil.iter_modules(ii.__path__):
        if module.name != "__main__":
            importlib.import_module(f"induct.{module.name}")
    assert [name for name in names if not is_of_kind(getattr(ii, name))] == []


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(ii, "evaluat")
