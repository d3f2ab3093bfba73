import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.cubes import open_image
from bandloom.analysis.scans import alignments, carry, process_scan
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.pipeline.scan_stage import ScanStage
from bandloom.protocols.data.quality import Quality
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import ClassMap, Finding, Frame
from bandloom.simulators.phantom import make_phantom
from tests.made_scans import corner_error, mosaic, placing, seen, write_scan

SHAPE = (120, 160)
SUBJECT = make_phantom(1, SHAPE)
TUMOUR = SUBJECT.labels == 2
VISIBLE, INFRARED = (560, 600, 650, 680), (650, 680, 750, 850)
CAMERA = placing(1.3, 1, 1, 4)


def two_cameras(path, second=SUBJECT, gain=0.9):
    visible = [SUBJECT.reflectance(nm) for nm in VISIBLE]
    infrared = [gain * seen(second.reflectance(nm), CAMERA, (162, 213)) for nm in INFRARED]
    images = {
        "vis": (visible, {"wavelengths_nm": VISIBLE, "camera": "a"}),
        "nir": (infrared, {"wavelengths_nm": INFRARED, "camera": "b"}),
    }
    return write_scan(path, images, join=("vis", "nir"))


def quality(outputs):
    return next(Quality(**each.value) for _, each in outputs if getattr(each, "name", "") == "quality")


@pytest.fixture(scope="module")
def dual(tmp_path_factory):
    return two_cameras(tmp_path_factory.mktemp("dual") / "scan.zarr")


def test_two_cameras_become_one_spectrum_on_the_first_ones_pixels(dual):
    cube = open_image(dual.path, "joined")
    assert cube.image.wavelengths_nm == (560, 600, 650, 680, 750, 850)
    frames = list(cube.frames())
    assert [frame.header.index for frame in frames] == list(range(6))
    for frame in frames:
        assert np.nanmean(np.abs(frame.pixels - SUBJECT.reflectance(frame.header.wavelength_nm))) < 0.004
    assert cube.spectrum(50, 40)[5] == cube.band(5)[40, 50]
    found = alignments(dual)["nir"]
    assert found.gain == pytest.approx(1 / 0.9, rel=0.005)
    assert corner_error(found.transform, CAMERA, SHAPE) < 0.3
    assert quality(process_scan(dual)).verdict == "good"
    assert open_image(dual.path).image.name == "vis"


def test_the_joined_image_is_classified_as_it_streams_and_alike_from_the_store(dual):
    cube = open_image(dual.path, "joined")
    model = train([Example(cube, SUBJECT.labels, "one")])
    *_, live = (
        each for _, each in process_scan(dual, model, classified="joined") if isinstance(each, ClassMap)
    )
    assert not live.header.provisional
    assert (live.labels == SUBJECT.labels).mean() > 0.9
    np.testing.assert_array_equal(live.probabilities, classify(cube, model).probabilities)


def test_a_failed_join_gives_no_spectrum(tmp_path):
    scan = two_cameras(tmp_path / "scan.zarr", second=make_phantom(2, SHAPE))
    outputs = list(process_scan(scan))
    assert quality(outputs).verdict == "poor"
    assert "nir: not joined to vis" in quality(outputs).problems[0]
    joined = [each for _, each in outputs if isinstance(each, Frame) and each.header.acquisition == "joined"]
    assert [frame.header.usable for frame in joined] == [True] * 4 + [False] * 2
    with pytest.raises(InputError, match="'nir' is not aligned"):
        list(open_image(scan.path, "joined").frames())


def test_cameras_that_disagree_are_doubted(tmp_path):
    verdict = quality(process_scan(two_cameras(tmp_path / "scan.zarr", gain=0.5)))
    assert (verdict.verdict, verdict.problems) == ("doubtful", ("nir: joining it took a gain of 2.00",))


class TumourMeans(ScanStage):
    topic = "means"

    def start(self, description):
        self.means = {}

    def push(self, frame):
        if frame.header.usable:
            self.means.setdefault(frame.header.acquisition, []).append(float(frame.pixels[TUMOUR].mean()))
        return ()

    def finish(self):
        yield Finding(acquisition="white", name="means", value=self.means)


def test_colour_images_are_laid_on_the_first(tmp_path):
    moved = placing(1, 1.5, 6, -3)
    green = SUBJECT.reflectance(500) * np.where(TUMOUR, 1, 2)
    glow = [green * np.where(TUMOUR, 1.5, 0.5), green, green / 2]
    white = [SUBJECT.reflectance(nm) for nm in (610, 540, 460)]
    glowing = {"bayer": "RGGB", "mode": "fluorescence"}
    images = {
        "white": ([mosaic(*white)], {"bayer": "RGGB"}),
        "af405": ([mosaic(*(seen(each, moved) for each in glow))], glowing),
        "dark": ([np.zeros(SHAPE)], glowing),
    }
    scan = write_scan(tmp_path / "scan.zarr", images)
    stages = ("calibrate", "register", "assess", "ratio", f"{__name__}:TumourMeans")
    outputs = list(process_scan(scan, stages=stages))

    (means,) = (each.value for topic, each in outputs if topic == "means")
    assert list(means) == ["white", "af405"]
    np.testing.assert_allclose(means["af405"], [300 * each[TUMOUR].mean() for each in glow], rtol=0.03)
    ratio, unlit = (each.pixels for topic, each in outputs if topic == "ratio" and hasattr(each, "pixels"))
    assert ((ratio > 1) != TUMOUR).mean() < 0.01
    assert np.isnan(unlit).mean() > 0.99
    assert quality(outputs).problems == ("dark: not aligned with white: the two show nothing in common",)

    mask = seen(TUMOUR, moved) > 0.5
    assert (mask != TUMOUR).mean() > 0.03
    assert (carry(scan, mask, "af405") != TUMOUR).mean() < 0.004
    assert (carry(scan, TUMOUR, "white", "af405") != mask).mean() < 0.004
    with pytest.raises(InputError, match="'dark' is not aligned"):
        carry(scan, mask, "dark")
