import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import bandloom as bl
from bandloom.analysis.reports import exports
from bandloom.analysis.scans import PREPARING, process_scan
from bandloom.pipeline.register import Register
from bandloom.pipeline.runner import registered_frames
from bandloom.protocols.frames import Finding, Frame
from bandloom.simulators.offline import PushbroomCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.cubes import open_cube
from bandloom.store.scan import StoredScan, results
from tests.made_scans import mosaic, placing, seen, write_scan
from tests.store.test_axes import VALUES, written

NM = (560, 600, 650, 680)


def moving(shape, wavelengths=NM, camera=None, view=None):
    """Bands that drift and turn, with glare that clips in the first two."""
    subject, bands = make_phantom(1, shape), []
    for index, nm in enumerate(wavelengths):
        band = subject.reflectance(nm).copy()
        band[40:44, 50:54] = 2 if nm < 620 else 0.9
        motion = placing(1, 0.3 * index, 1.3 * index, -2.4 * index)
        bands.append(seen(band, motion if camera is None else motion @ camera, view))
    return bands, {"wavelengths_nm": wavelengths, "saturation": 4000, "pixel_size_um": (10, 20)}


def make(kind, path):
    if kind == "joined":
        bands, facts = moving((120, 160), (650, 680, 750, 850), placing(1.3, 1, 1, 4), (162, 213))
        images = {"vis": moving((120, 160)), "nir": ([0.9 * band for band in bands], facts)}
        return write_scan(path, images, join=("vis", "nir"))
    if kind == "colour":
        return write_scan(path, {kind: ([mosaic(*moving((120, 160))[0][:3])], {"bayer": "RGGB"})})
    # Large bands are resampled in another way.
    return write_scan(path, {kind: moving((520, 640) if kind == "large" else (120, 160))})


def from_the_stages(scan, name):
    outputs = process_scan(scan, stages=PREPARING)
    frames = [each for topic, each in outputs if topic == "registered" and isinstance(each, Frame)]
    return np.array([frame.pixels for frame in frames if frame.header.acquisition == name])


def keep_findings(scan):
    for _, output in process_scan(scan):
        if isinstance(output, Finding):
            results.save_finding(scan.path, output)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return make("small", tmp_path_factory.mktemp("small") / "scan.zarr")


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("kind", ["small", "large", "colour", "joined"])
def test_any_part_has_the_values_that_the_stages_give(tmp_path, monkeypatch, kind, kept):
    scan = make(kind, tmp_path / "scan.zarr")
    expected = from_the_stages(scan, kind)
    if kept:
        keep_findings(scan)
        monkeypatch.delattr(Register, "locate")
    cube = bl.open(scan.path, kind)
    for key in np.s_[2, 41:43], np.s_[:, 0], np.s_[:, -1], np.s_[:, 37:47, 45:60], np.s_[1:, 90::7, 3]:
        np.testing.assert_allclose(cube[key], expected[key], atol=2e-5)
    np.testing.assert_array_equal(cube, expected)
    np.testing.assert_allclose(cube.spectrum(80, 61), expected[:, 61, 80], atol=2e-5)
    exports.export_calibrated(cube, tmp_path / "out.hdr")
    np.testing.assert_array_equal(bl.open(tmp_path / "out.hdr"), expected)
    np.testing.assert_array_equal(bl.open(tmp_path / "out.hdr")[1:, 5:9], expected[1:, 5:9])


def test_a_push_broom_cube_has_the_values_that_the_stages_give():
    source = PushbroomCube(make_phantom(1, (48, 64)))
    expected = np.stack([frame.pixels for frame in registered_frames(source)], axis=1)
    cube = bl.Cube(source)
    for key in np.s_[7], np.s_[3:9:2, 20:30, ::-1], ...:
        np.testing.assert_array_equal(cube[key], expected[key])
    np.testing.assert_allclose(cube.spectrum(9, 6, 1), expected[:, 5:8, 8:11].mean((1, 2), float), rtol=1e-5)


def test_a_mean_takes_the_same_pixels_in_every_band(small):
    cube, mask = bl.open(small.path), np.zeros((120, 160), bool)
    mask[32:53, 42:63] = True
    values = np.asarray(cube)[:, mask]
    expected = values[:, np.isfinite(values).all(axis=0)].mean(axis=1, dtype=float)
    assert not np.allclose(np.nanmean(values, axis=1), expected, rtol=0.01)
    np.testing.assert_allclose(cube.mean(mask), expected, rtol=1e-6)
    np.testing.assert_allclose(cube.spectrum(52, 42, radius=10), expected, rtol=1e-6)


SHAPE = (4, 5, 6)
INDICES = st.one_of(
    arrays.basic_indices(SHAPE, allow_newaxis=True),
    arrays.integer_array_indices(SHAPE),
    arrays.arrays(bool, SHAPE[:2]),
    st.tuples(st.sampled_from([..., 1, [3], slice(None, None, -2)]), arrays.arrays(bool, SHAPE[1:])),
    st.sampled_from([([], 1), ([2, -1], slice(None), 3), (1, ..., [0, 5]), (True, 2), (np.int64(1), 2, -3)]),
)


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    values = np.arange(120, dtype=np.int16).reshape(SHAPE)
    np.save(path := tmp_path_factory.mktemp("numbers") / "cube.npy", values)
    return bl.open(path, raw=True, axes="byx"), values


@settings(derandomize=True, deadline=None, max_examples=300)
@given(key=INDICES)
def test_it_is_indexed_as_numpy_is(numbers, key):
    cube, values = numbers
    np.testing.assert_array_equal(cube[key], values[key], strict=True)


def test_bad_places_are_refused(numbers):
    cube, _ = numbers
    for key in 4, (0, 0, 0, 0), 1.5, (0, [5]):
        with pytest.raises(IndexError):
            cube[key]
    for bad in (
        lambda: cube.spectrum(-1, 0),
        lambda: cube.spectrum(0, 5),
        lambda: cube.mean(np.ones((5, 6))),
    ):
        with pytest.raises(bl.InputError):
            bad()


def test_a_band_is_read_without_the_others(tmp_path):
    scan = make("small", tmp_path / "scan.zarr")
    keep_findings(scan)
    expected = bl.open(scan.path)[2]
    scan.array("small").file(1).write_bytes(b"damage")
    np.testing.assert_array_equal(bl.open(scan.path)[2], expected)
    with pytest.raises(bl.DamagedError):
        bl.open(scan.path)[1]


def test_raw_counts_come_only_by_name(small):
    raw, cube = bl.open(small.path, raw=True), bl.open(small.path)
    assert (raw.quantity, raw.dtype, cube.quantity, cube.dtype) == ("raw counts", "u2", "reflectance", "f4")
    np.testing.assert_array_equal(raw, [frame.pixels for frame in StoredScan(small.path).cube().frames()])
    assert np.nanmax([frame.pixels for frame in cube.frames()]) < 1.5


def test_another_programs_cube_is_calibrated_by_its_white_and_dark(tmp_path):
    bands = np.array(moving((120, 160))[0])
    for name, counts in ("raw", 100 + 3000 * bands.clip(0)), ("white", 3100), ("dark", 100):
        np.save(tmp_path / name, np.broadcast_to(counts, bands.shape).astype(np.uint16))
    options = {"axes": "byx", "white": tmp_path / "white.npy", "dark": tmp_path / "dark.npy"}
    expected = np.array(
        [frame.pixels for frame in registered_frames(open_cube(tmp_path / "raw.npy", **options))]
    )
    cube = bl.open(tmp_path / "raw.npy", **options)
    for key in np.s_[1, 30:60], np.s_[:, 70, 80], ...:
        np.testing.assert_allclose(cube[key], expected[key], atol=2e-5)
    np.testing.assert_allclose(cube[0], bands[0].clip(0), atol=1e-3)


def test_xarray_has_nanometres_and_micrometres(small):
    cube = bl.open(small.path)
    labelled = cube.to_xarray()
    assert labelled.sel(wavelength=650, y=300, x=1000) == cube[2, 30, 50]
    assert [labelled[axis].units for axis in labelled.dims] == ["nm", "um", "um"]
    assert cube.sizes == {"t": 1, "p": 1, "z": 1, "c": 4, "y": 120, "x": 160}


@pytest.mark.parametrize("sweep", ["bands", "lines"])
def test_each_time_point_position_and_plane_is_selected(tmp_path, sweep):
    _, image = written(tmp_path / "a", sweep=sweep)
    cube = bl.open(tmp_path / "a", raw=True)
    assert tuple(cube.sizes.values()) == VALUES.shape
    for at in image.cube_indices():
        np.testing.assert_array_equal(cube.select(*at)[1:, 1:3], VALUES[at][1:, 1:3])
    np.testing.assert_array_equal(bl.open(tmp_path / "a").select(t=2, z=1), VALUES[2, 0, 1])
    with pytest.raises(bl.InputError, match="no t=3"):
        cube.select(t=3)


def test_opening_loads_no_compiler(small):
    program = "import bandloom, sys; bandloom.open(sys.argv[1]).wavelengths_nm; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", program, small.path]).strip() == b"False"
