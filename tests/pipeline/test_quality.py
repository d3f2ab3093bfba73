import numpy as np
import pytest

from bandloom.pipeline.quality import Assess
from bandloom.pipeline.stage import Chain
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.data.quality import Quality
from bandloom.protocols.frames import Frame, FrameHeader


def judged(signals, headers=None, mode="reflectance", **facts):
    """Every band has a noise of 1."""
    rng = np.random.default_rng(0)
    image = ImageDescription(name="a", mode=mode, shape=(len(signals), 64, 96), dtype="float32", **facts)
    chain = Chain([Assess()], image, None)
    for index, signal in enumerate(signals):
        header = FrameHeader(number=index, acquisition="a", index=index, **(headers or {}).get(index, {}))
        list(chain.push(Frame(header, signal + rng.normal(0, 1, (64, 96)))))
    return next(Quality(**each.value) for _, each in chain.finish() if each.name == "image-quality")


@pytest.mark.parametrize(("signal", "verdict"), [(50, "good"), (6, "doubtful"), (2, "poor"), (0, "poor")])
def test_noise_counts(signal, verdict):
    quality = judged([signal] * 3)
    assert quality.verdict == verdict
    assert quality.noise == pytest.approx(1 / max(signal, 1), rel=0.15)


def test_an_image_that_an_earlier_stage_withheld_is_not_good():
    chain = Chain([Assess()], ImageDescription(name="a", shape=(3, 64, 96), dtype="float32"), None)
    assert [each.value["verdict"] for _, each in chain.finish() if each.name == "image-quality"] == ["poor"]


def test_an_underexposed_band_is_worth_retaking():
    quality = judged([50] * 20, {7: {"level": 0.01}, 8: {"level": 0.5}})
    assert (quality.verdict, [each.index for each in quality.retake]) == ("doubtful", [7])


def test_dark_fluorescence_is_no_fault_unless_a_whole_sweep_is_dark():
    lost = {"usable": False, "level": 0.001}
    assert judged([50, 0, 0], {1: lost}, "fluorescence").verdict == "good"
    assert judged([0], mode="fluorescence").verdict == "good"
    assert judged([0, 0, 0], mode="fluorescence").verdict == "doubtful"
    assert [each.index for each in judged([50, 50, 0], {1: lost}, "fluorescence").retake] == [1]


def test_three_colours_are_one_frame():
    assert judged([np.nan, 1, 50], colour=True).verdict == "good"
    clipped = judged([50] * 3, {index: {"clipped": 0.2} for index in range(3)}, colour=True)
    assert [each.index for each in clipped.retake] == [0]
    assert judged([np.nan] * 3, colour=True).verdict == "poor"
