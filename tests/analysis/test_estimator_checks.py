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
TWO_COLUMNS = (
    "estimators_overwrite_params estimators_fit_returns_self readonly_memmap_input fit_idempotent "
    "fit_check_is_fitted n_features_in"
)


def because(reason, checks):
    return {f"check_{name}": reason for name in checks.split()}


EXPECTED_FAILURES = {
    "SpectralFeatures": because("second differences need three bands", TWO_COLUMNS),
    "KnownSpectra": because(
        "the data must have the known spectra's bands",
        f"{TWO_COLUMNS} n_features_in_after_fitting positive_only_tag_during_fit estimators_dtypes "
        "dtype_object fit2d_1sample fit2d_1feature",
    )
    | because("fit learns nothing from the values; transform refuses NaN", "estimators_nan_inf"),
    "RegionFeatures": because(
        "a sample is an image with two masks, not a row of numbers",
        "fit_score_takes_y n_features_in_after_fitting estimators_dtypes complex_data dtype_object "
        "estimators_empty_data_messages pipeline_consistency estimators_nan_inf estimator_sparse_tag "
        "estimators_pickle f_contiguous_array_estimator transformer_data_not_an_array transformer_general "
        "transformer_preserve_dtypes methods_sample_order_invariance methods_subset_invariance "
        "dict_unchanged fit_idempotent n_features_in fit1d fit2d_predict1d",
    ),
}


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
