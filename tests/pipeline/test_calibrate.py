import numpy as np
import pytest

from bandloom.pipeline.buffers import FramePool
from bandloom.pipeline.calibrate import Calibrate, warm_up
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.cube import Dark
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.protocols.image import ImageDescription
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
