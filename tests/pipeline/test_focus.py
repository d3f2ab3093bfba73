import cv2
import numpy as np
import pytest
from tensorly.datasets import load_indian_pines

from bandloom.pipeline.quality import Assess
from bandloom.pipeline.stage import Chain
from bandloom.protocols.data.quality import ImageQuality
from bandloom.simulators.phantom import make_phantom
from tests.support.moving_cubes import as_frames, describe


def assessed(bands):
    chain = Chain([Assess()], describe(bands, "reflectance"), None)
    for frame in as_frames(bands):
        list(chain.push(frame))
    return ImageQuality.among(each for _, each in chain.finish())["cube"]


@pytest.mark.parametrize("shape", [(130, 174), (520, 696)])
@pytest.mark.parametrize("blur_px", [0, 3])
def test_blur_that_grows_across_the_bands_is_not_good(shape, blur_px):
    skin, noise = make_phantom(31, shape), np.random.default_rng(0)
    bands = [
        cv2.GaussianBlur(skin.reflectance(nm), (0, 0), 0.01 + blur_px * (nm - 450) / 450)
        * noise.normal(1, 0.005, shape).astype(np.float32)
        for nm in range(450, 901, 30)
    ]
    quality = assessed(bands)
    assert (quality.verdict == "good") == (blur_px == 0)
    assert any("out of focus" in each for each in quality.problems) == bool(blur_px)
    if blur_px:
        assert quality.sharpness[max(quality.sharpness)] < quality.sharpness[0] / 2


def test_real_bands_of_any_contrast_and_noise_are_in_focus():
    quality = assessed(list(np.asarray(load_indian_pines().tensor, np.float32).transpose(2, 0, 1)))
    assert len(quality.sharpness) > 100 and not any("focus" in each for each in quality.problems)
