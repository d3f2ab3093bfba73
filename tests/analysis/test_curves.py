"""Held-out accuracy against the number of bands, and of mRMR features."""

import numpy as np
import pytest

from bandloom.analysis.selection.select import select_bands, write_curve
from bandloom.analysis.studies.plots import draw_selection
from tests.analysis.test_selection import lesions
from tests.toy_cubes import toy_model


@pytest.mark.parametrize(("method", "subjects"), [("mahalanobis", 400), ("voting", 32)])
def test_the_curve_levels_off_at_the_two_bands_that_tell(method, subjects, tmp_path):
    found = select_bands(lesions(0, subjects, 8, signal=1.5), 3, method, curve=True)
    one, two, three = (found.curve[size]["auc"] for size in (1, 2, 3))
    assert two.value > one.value + 0.03 and three.low < two.value < three.high
    write_curve(found, tmp_path / "curve.svg")
    assert "Number of bands" in (tmp_path / "curve.svg").read_text("utf-8")


def test_the_curve_of_noise_stays_at_chance():
    curves = [select_bands(lesions(seed, 40, 40), 4, "mahalanobis", curve=True).curve for seed in range(6)]
    assert np.mean([each[4]["auc"].value for each in curves]) < 0.6


def test_an_mrmr_model_has_its_accuracy_for_each_number_of_features():
    model = toy_model("mrmr-knn")
    curve = {int(count): rest for count, *rest in model.notes["accuracy_by_features"].tolist()}
    final = model.header.checkpoints[-1]
    assert list(curve) == [1, 2, 3, 5, 10, 20, 40] and final.features == 20
    assert curve[20] == pytest.approx([final.accuracy, *final.interval])
    assert "Number of features" in [axes.get_xlabel() for axes in draw_selection(model.notes).axes]
