import numpy as np
import pytest
from scipy.stats import binomtest

from bandloom.analysis.selection.select import case_metrics


def test_a_perfect_score_on_few_subjects_is_not_certain():
    truth = np.arange(24) < 8
    found = case_metrics(truth, truth, truth.astype(float), np.arange(24) // 2)
    assert found["sensitivity"][1:] == pytest.approx(tuple(binomtest(4, 4).proportion_ci()))
    assert found["specificity"][1:] == pytest.approx(tuple(binomtest(8, 8).proportion_ci()))
