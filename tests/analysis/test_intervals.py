import numpy as np
import pytest
from scipy.stats import binomtest

from bandloom.analysis.selection.metrics import intervals


def test_a_perfect_score_on_few_subjects_is_not_certain():
    truth = np.arange(24) < 8
    found = intervals(truth, truth, truth.astype(float), np.arange(24) // 2)
    assert found["sensitivity"] == pytest.approx(tuple(binomtest(4, 4).proportion_ci()))
    assert found["specificity"] == pytest.approx(tuple(binomtest(8, 8).proportion_ci()))
