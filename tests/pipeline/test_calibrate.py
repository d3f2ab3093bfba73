import cv2
import numpy as np
import pytest

from bandloom.pipeline.calibrate import Calibrate, warm_up
from bandloom.pipeline.compute.buffers import FramePool
from bandloom.pipeline.stage import Chain, run_stages
from bandloom.protocols.data.cube import Dark, KeptReferences
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom

OFFSET = np.array([[100, 110, 120], [90, 95, 105]], np.float32)
RATE = np.array([[1, 2, 0], [0.5, 1, 3]], np.float32)
DARK = Dark(OFFSET, RATE)


def exposed(light, exposure_ms, index=0, gain=1.0, dtype=np.uint16):
    header = FrameHeader(number=index, acquisition="a", index=index, exposure_ms=exposure_ms, gain=gain)
    return Frame(header, (OFFSET + (RATE + np.asarray(light) * gain) * exposure_ms).astype(dtype))


class Fixed:
    def __init__(self, whites=None, dark=DARK):
        self._whites, self._dark = whites or {}, dark

    def dark(self, index):
        return self._dark

    def white(self, index):
        return self._whites.get(index)


def calibrated(frame, references, **image):
    stage = Calibrate()
    stage.start(ImageDescription(name="a", shape=(2, 2, 3), dtype="uint16", **image), references)
    (result,) = stage.push(frame)
    assert result.pixels.dtype == np.float32
    assert result.header == frame.header
    return result.pixels


@pytest.mark.parametrize("mode", ["reflectance", "transmittance"])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32, ">u2"])
def test_each_band_has_its_own_white_exposure_gain_and_target(mode, dtype):
    whites = Fixed({0: exposed(50, 4), 1: exposed(200, 10, dtype=dtype)})
    frame = exposed(50, 20, index=1, gain=2, dtype=dtype)
    expected = 0.2 if mode == "reflectance" else 0.25  # A clear slide has no certified reflectance.
    assert np.allclose(calibrated(frame, whites, mode=mode, white_reflectance=(0.5, 0.8)), expected)


def test_the_rows_of_a_line_are_bands():
    whites = Fixed({0: exposed(200, 10), 1: exposed(200, 10)})
    line = calibrated(
        exposed(50, 20, 1), whites, mode="reflectance", sweep="lines", white_reflectance=(0.4, 0.8)
    )
    assert np.allclose(line, [[0.1], [0.2]])


def test_clipped_counts_and_dim_whites_have_no_value():
    whites = Fixed({0: exposed([[400, 200, 1], [200, 200, 200]], 10)})
    frame = exposed([[50, 200, 50], [50, 0, -1]], 20)
    result = calibrated(frame, whites, mode="reflectance", saturation=4000)
    assert np.allclose(result, [[np.nan] * 3, [0.25, 0, -0.005]], equal_nan=True)


def test_fluorescence_is_counts_a_millisecond_at_unit_gain():
    frame = exposed([[5, 5, 5], [0, 5, 50]], 20, gain=4)
    result = calibrated(frame, Fixed(), mode="fluorescence", saturation=4000)
    assert np.allclose(result, [[5, 5, 5], [0, 5, np.nan]], equal_nan=True)


def test_other_programs_values_are_only_scaled():
    frame = Frame(exposed(0, 1).header, np.array([[2, -4, np.inf], [np.nan, -np.inf, 1e300]]))
    assert np.allclose(calibrated(frame, None, scale=0.5), [[1, -2, np.nan], [np.nan] * 3], equal_nan=True)


@pytest.mark.parametrize(
    ("references", "cause"),
    [
        (None, "no dark"),
        (Fixed(), "no white"),
        (Fixed({0: exposed(9, 1)}, dark=None), "no dark"),
        (Fixed({0: exposed(9, 1)}, dark=Dark(OFFSET[:1], RATE[:1])), "dark reference has"),
    ],
)
def test_missing_or_unfitting_references_are_refused_at_the_start(references, cause):
    image = ImageDescription(name="a", mode="reflectance", shape=(2, 2, 3), dtype="uint16")
    with pytest.raises(InputError, match=cause):
        Calibrate().start(image, references)


def test_a_frame_without_an_exposure_is_refused():
    frame = exposed(5, 1)
    with pytest.raises(InputError, match="exposure"):
        calibrated(Frame(frame.header.replace(exposure_ms=None), frame.pixels), Fixed(), mode="fluorescence")


def test_simulated_reflectance_is_the_scenes():
    warm_up()
    cube = SimulatedCube(make_phantom(3, (96, 128)), [450, 560, 700, 900], moving=False)
    for _, frame in run_stages([Calibrate()], cube):
        error = np.where(cube.scene.glare, 0, frame.pixels - cube.reflectance(frame.header.index))
        assert np.abs(error.reshape(6, 16, 8, 16).mean(axis=(1, 3))).max() < 0.01


def test_memory_is_reused_only_when_no_view_of_it_is_left():
    pool = FramePool((4, 4))
    row = pool.take()[1:][0]
    address = row.ctypes.data - row.nbytes
    other = pool.take()
    assert not np.shares_memory(row, other)
    del row
    assert pool.take().ctypes.data == address


def kept(image, **frames):
    zeros = np.zeros(image.frame_shape, np.float32)
    frames["dark"] = [zeros + 100, zeros]
    header = FrameHeader(number=0, acquisition="a", index=0, exposure_ms=10)
    return KeptReferences(image, frames, lambda kind, index: Frame(header, frames[kind][index]))


def through(image, counts, exposure_ms=10, **references):
    frame = Frame(FrameHeader(number=0, acquisition="a", index=0, exposure_ms=exposure_ms), counts)
    return [each for _, each in Chain([Calibrate()], image, kept(image, **references)).push(frame)]


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_a_mosaic_is_demosaicked_as_opencv_does_after_its_white(pattern):
    rng = np.random.default_rng(0)
    light, white = rng.integers(0, 4000, (9, 12), np.uint16), rng.uniform(1000, 3000, (9, 12))
    image = ImageDescription(name="a", mode="reflectance", shape=(1, 9, 12), dtype="uint16", bayer=pattern)
    frames = through(image, 100 + white * light / 4000, white=[100 + white])
    assert [frame.header.index for frame in frames] == [0, 1, 2]
    assert Calibrate().passes_on(image).shape == (3, 9, 12)
    expected = cv2.cvtColor(light, getattr(cv2, f"COLOR_Bayer{pattern}2RGB"))
    ours = np.dstack([frame.pixels for frame in frames]) * 4000
    np.testing.assert_allclose(ours[1:-1, 1:-1], expected[1:-1, 1:-1], atol=0.6)


@pytest.mark.parametrize("direction", [1, -1])
def test_lines_are_straightened_onto_the_images_wavelengths(direction):
    sensor_nm = np.float32(np.arange(400, 500, 2)[::direction, None] + 5 * np.linspace(-1, 1, 7) ** 2)
    wanted, targets = np.arange(400, 500, 2), np.linspace(0.9, 1, 50)
    facts = {"wavelengths_nm": wanted.tolist(), "white_reflectance": targets.tolist(), "sweep": "lines"}
    image = ImageDescription(name="a", mode="reflectance", shape=(50, 3, 7), dtype="uint16", **facts)
    (line,) = through(image, 100 + sensor_nm, white=[np.full((50, 7), 1100)], wavelength=[sensor_nm])
    np.testing.assert_allclose(line.pixels[3:].T, [(wanted * targets / 1000)[3:]] * 7, rtol=1e-5)
    assert np.isnan(line.pixels[0]).tolist() == [True, True, False, False, False, True, True]


@pytest.mark.parametrize("sweep", ["bands", "lines"])
def test_fluorescence_loses_its_blank_and_then_its_shading(sweep):
    image = ImageDescription(name="a", mode="fluorescence", sweep=sweep, shape=(2, 2, 3), dtype="uint16")
    shading = np.array([[0.5, 1, 1.5]] * 2)
    lamp = [[100], [300]] if sweep == "lines" else 100
    references = {"blank": [100 + 10 * 2 * shading], "white": [100 + lamp * shading]}
    (frame,) = through(image, 100 + 40 * (7 + 2) * shading, exposure_ms=40, **references)
    np.testing.assert_allclose(frame.pixels, 7, rtol=1e-5)


def test_a_blank_slide_is_the_white_of_transmittance():
    image = ImageDescription(name="a", mode="transmittance", shape=(1, 2, 3), dtype="uint16")
    (frame,) = through(image, np.full((2, 3), 400), blank=[np.full((2, 3), 1100)])
    np.testing.assert_allclose(frame.pixels, 0.3, rtol=1e-5)
