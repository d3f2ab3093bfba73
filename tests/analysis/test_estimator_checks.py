"""scikit-learn's own checks, on every estimator in the package. docs/methods.md lists the exceptions."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_estimator

import bandloom.analysis

ESTIMATORS = {
    name: each
    for module in pkgutil.walk_packages(bandloom.analysis.__path__, "bandloom.analysis.")
    for name, each in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
    if issubclass(each, BaseEstimator) and each.__module__ == module.name and not name.startswith("_")
}
# Small searches, to be quick.
PARAMETERS = {
    "RepeatedForwardSelector": {"repeats": 1},
    "TunedSvm": {"costs": (1,), "gammas": (0.5,)},
    "VotingSelector": {"max_bands": 2, "C": 1.0, "gamma": 0.5},
    "KnownSpectra": {"spectra": [[1, 2, 3], [3, 1, 0]]},
}
EXPECTED_FAILURES = {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learns_own_checks(name):
    expected = EXPECTED_FAILURES.get(name, {})
    estimator = ESTIMATORS[name](**PARAMETERS.get(name, {}))
    results = check_estimator(estimator, expected_failed_checks=expected, on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert not failed
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(expected)


def test_the_manual_lists_every_estimator():
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text("utf-8")
    assert len(ESTIMATORS) >= 14
    assert [name for name in ESTIMATORS if f"`{name}`" not in manual] == []
