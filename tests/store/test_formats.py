"""Cubes written by other programs' own libraries go in, and those libraries read our exports."""

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io
import spectral.io.envi
import tifffile
import yaozarrs
import zarr
from PIL import Image

from bandloom.pipeline.calibrate import Calibrate
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import BandloomError, InputError
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.store.cubes import open_cube
from bandloom.store.formats import cube as foreign
from bandloom.store.formats import matlab
from bandloom.store.formats.export import write_cube
from tests.shared_data import shared

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

CUBE = np.random.default_rng(0).integers(100, 4000, (5, 6, 7), np.uint16)
YXB = CUBE.transpose(1, 2, 0)
NM = (700.0, 450.5, 500.0, 550.0, 1000.0)
IMAGE = ImageDescription(
    name="a", shape=CUBE.shape, dtype="uint16", wavelengths_nm=NM, pixel_size_um=(25, 12.5)
)


def pixels(cube):
    return np.stack([frame.pixels for frame in cube.frames()])


def frames(planes, skip=()):
    headers = (FrameHeader(number=at, acquisition="a", index=at) for at in range(len(planes)))
    return (Frame(header, planes[header.index]) for header in headers if header.index not in skip)


def ome_tiff(path, **options):
    channel = {"EmissionWavelength": [nm / 1000 for nm in NM], "EmissionWavelengthUnit": ["µm"] * 5}
    tifffile.imwrite(path, CUBE, metadata={"axes": "CYX", "Channel": channel}, **options)


def gdal_tiff(path, **options):
    with rasterio.open(path, "w", "GTiff", 7, 6, 5, dtype="uint16", **options) as file:
        file.write(CUBE)
        file.descriptions = [f"{nm} Nanometers" for nm in NM]


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["data"], file["Wavelength"] = YXB.T, np.array([NM]) / 1000


def ome_zarr(path, version):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("s0", data=CUBE[None, :, None], chunks=(1, 5 if version == 2 else 1, 1, 2, 7))
    ome = {
        "multiscales": [{"axes": [{"name": axis} for axis in "tczyx"], "datasets": [{"path": "s0"}]}],
        "omero": {"channels": [{"label": f"{nm} nm"} for nm in NM]},
    }
    group.attrs.update(ome if version == 2 else {"ome": ome})


def appended(path):
    for band in CUBE:
        tifffile.imwrite(path, band, append=True)


def folder(path):
    path.mkdir()
    Image.new("RGB", (7, 6)).save(path / "preview.png")
    for number, band in enumerate(CUBE, 8):
        Image.fromarray(band).save(path / f"band_{number}.png")


LABELS = {"axes": "ZYX", "Labels": [f"img_{nm}nm" for nm in NM]}
WRITTEN = {
    "plain.ome.tif": (ome_tiff, {}),
    "packed.ome.tif": (lambda path: ome_tiff(path, compression="lzw", tile=(16, 16)), {}),
    "imagej.tif": (
        lambda path: tifffile.imwrite(path, CUBE, imagej=True, byteorder=">", metadata=LABELS),
        {},
    ),
    "gdal.tif": (gdal_tiff, {}),
    "gdal-packed.tif": (lambda path: gdal_tiff(path, compress="deflate"), {}),
    "gdal-bands.tif": (lambda path: gdal_tiff(path, compress="lzw", interleave="band"), {}),
    "last.tif": (lambda path: tifffile.imwrite(path, YXB), {"wavelengths": NM}),
    "appended.tif": (appended, {"wavelengths": NM}),
    "old.mat": (lambda path: scipy.io.savemat(path, {"img": YXB, "wl": NM, "gt": CUBE[0]}), {}),
    "two.mat": (lambda path: scipy.io.savemat(path, {"a": YXB * 0, "b": CUBE, "wl": NM}), {"variable": "b"}),
    "new.mat": (matlab_73, {}),
    "c.npy": (lambda path: np.save(path, YXB.astype(">u2")), {"wavelengths": "700,450.5,500,550,1000"}),
    "f.npy": (lambda path: np.save(path, np.asfortranarray(CUBE)), {"wavelengths": "0.7 .4505 .5 .55 1 um"}),
    "xyb.npy": (lambda path: np.save(path, CUBE.T), {"wavelengths": NM, "axes": "columns,rows,bands"}),
    "2.zarr": (lambda path: ome_zarr(path, 2), {}),
    "3.zarr": (lambda path: ome_zarr(path, 3), {}),
    "bands": (folder, {"wavelengths": NM}),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_every_format_gives_the_same_cube(tmp_path, monkeypatch, name):
    monkeypatch.setattr(foreign, "READ_BYTES", 200)
    write, options = WRITTEN[name]
    write(tmp_path / name)
    cube = open_cube(tmp_path / name, **options)
    assert (cube.image.dtype, cube.image.wavelengths_nm) == ("uint16", NM)
    np.testing.assert_array_equal(pixels(cube), CUBE)
    np.testing.assert_array_equal(cube.band(3), CUBE[3])
    np.testing.assert_array_equal(cube.spectrum(6, 1), CUBE[:, 1, 6])


@pytest.mark.parametrize("name", [name for name in WRITTEN if name.endswith((".tif", ".mat", ".npy"))])
def test_a_cut_file_is_refused(tmp_path, name):
    write, options = WRITTEN[name]
    write(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(InputError, match=name):
        pixels(open_cube(path, **options))


def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path):
    np.save(tmp_path / "a.npy", CUBE)
    np.save(tmp_path / "objects.npy", np.full((2, 2, 2), None))
    WRITTEN["two.mat"][0](tmp_path / "two.mat")
    zarr.create_array(tmp_path / "huge.zarr", shape=(9, 10**6, 10**6), dtype="u2", chunks=(1, 9, 9))
    for name, options, message in [
        ("a.npy", {}, "`axes="),
        ("a.npy", {"axes": "xxb"}, "`axes=` takes"),
        ("a.npy", {"wavelengths": "400:700:10"}, "no axis fits 31 wavelengths"),
        ("a.npy", {"wavelengths": "1:5:1"}, "100 nm or more"),
        ("objects.npy", {"axes": "byx"}, "cannot be read"),
        ("two.mat", {}, "`variable=`, with one of a, b"),
        ("huge.zarr", {"axes": "byx"}, "claims 9 bands of 1,000,000"),
    ]:
        with pytest.raises(InputError, match=message):
            open_cube(tmp_path / name, **options)
    assert open_cube(tmp_path / "a.npy", axes="byx").image.wavelengths_nm is None


@pytest.mark.parametrize(
    "text",
    [
        "700\r\n450,5\r\n500\r\n550\r\n1000\r\n",
        "700,450.5,500,550,1000\n",
        "700,450.5,500,\n550,1000\n",
        "Band;Wavelength (µm)\n1;0,7\n2;0,4505\n3;0,5\n4;0,55\n5;1",
    ],
)
def test_wavelengths_from_a_file(tmp_path, text):
    np.save(tmp_path / "a.npy", CUBE)
    (tmp_path / "nm.txt").write_bytes(text.encode("utf-16"))
    assert open_cube(tmp_path / "a.npy", wavelengths=str(tmp_path / "nm.txt")).image.wavelengths_nm == NM


def calibrated(cube):
    return np.stack([output.pixels.copy() for _, output in run_stages([Calibrate()], cube)])


@pytest.mark.parametrize("lines", [1, 3, 6])
@pytest.mark.parametrize("unit", [1, 1 / 65535])
def test_another_instruments_references(tmp_path, lines, unit):
    dark, white = np.repeat(CUBE[:, :1] // 50, lines, 1), np.repeat(CUBE[:, 1:2] + 4000, lines, 1)
    for name, values in {"raw": CUBE, "white": white, "dark": dark}.items():
        np.save(tmp_path / f"{name}.npy", values * unit)
    cube = open_cube(
        tmp_path / "raw.npy", axes="byx", white=tmp_path / "white.npy", dark=tmp_path / "dark.npy"
    )
    expected = (CUBE - dark[:, :1]) / (white - dark)[:, :1]
    assert cube.image.mode == "reflectance"
    np.testing.assert_allclose(calibrated(cube), expected, rtol=1e-5)


def test_references_use_their_exposures_and_must_fit(tmp_path):
    def save(name, values, **fields):
        metadata = {"wavelength": list(NM), **fields}
        spectral.io.envi.save_image(str(tmp_path / f"{name}.hdr"), values, metadata=metadata)
        return tmp_path / f"{name}.hdr"

    clipped = YXB.copy()
    clipped[0, 0] = 65535
    raw, white = save("raw", clipped, tint=20), save("white", YXB, tint=5)
    reflectance = calibrated(open_cube(raw, white=white, dark="none"))
    assert np.isnan(reflectance[:, 0, 0]).all()
    np.testing.assert_allclose(reflectance[:, 1:], 0.25, rtol=1e-6)
    for options, message in [
        ({"white": white}, "both `white=` and `dark=`"),
        ({"white": save("narrow", YXB[:, :3]), "dark": "none"}, "3 columns"),
        ({"white": save("other", YXB, wavelength=sorted(NM)), "dark": "none"}, "other wavelengths"),
    ]:
        with pytest.raises(InputError, match=message):
            open_cube(raw, **options)


@pytest.mark.parametrize("sweep", ["bands", "lines"])
def test_other_programs_read_our_exports(tmp_path, sweep):
    image = IMAGE.replace(sweep=sweep, scale=1e-4)
    for ending in ("hdr", "ome.tif", "mat", "zarr"):
        planes = CUBE if sweep == "bands" else CUBE.swapaxes(0, 1)
        write_cube(tmp_path / f"a.{ending}", image, frames(planes), subject="é}\nbands = 1 <&")
        back = open_cube(tmp_path / f"a.{ending}")
        assert back.image.replace(name="a", sweep=sweep) == image
        np.testing.assert_array_equal(back.band(4), CUBE[4])
    envi = spectral.io.envi.open(str(tmp_path / "a.hdr"))
    assert (tuple(envi.bands.centers), envi.scale_factor) == (NM, 10000)
    np.testing.assert_array_equal(envi.open_memmap(), YXB)
    with rasterio.open(tmp_path / "a.img") as gdal:
        assert tuple(float(gdal.tags(band)["wavelength"]) for band in gdal.indexes) == NM
        np.testing.assert_array_equal(gdal.read(), CUBE)
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        ome = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (tuple(each["EmissionWavelength"] for each in ome["Channel"]), ome["PhysicalSizeX"]) == (
            NM,
            12.5,
        )
        np.testing.assert_array_equal(tiff.asarray(), CUBE)
    matlab = scipy.io.loadmat(tmp_path / "a.mat")
    assert tuple(matlab["wavelengths"][0]) == NM
    np.testing.assert_array_equal(matlab["cube"], YXB)
    yaozarrs.validate_zarr_store(tmp_path / "a.zarr")
    group = zarr.open_group(tmp_path / "a.zarr/a")
    assert tuple(group.attrs["wavelengths_nm"]) == NM
    np.testing.assert_array_equal(group["0"][:], CUBE)


def test_a_cube_too_large_for_old_matlab_is_version_73(tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "LARGEST_OLD_MATLAB", 100)
    write_cube(tmp_path / "a.mat", IMAGE, frames(CUBE))
    assert scipy.io.matlab.matfile_version(tmp_path / "a.mat") == (2, 0)
    back = open_cube(tmp_path / "a.mat")
    assert back.image.replace(name="a") == IMAGE
    np.testing.assert_array_equal(pixels(back), CUBE)


def test_a_failed_export_leaves_the_old_files(tmp_path):
    for ending in ("hdr", "ome.tif", "mat"):
        write_cube(tmp_path / f"a.{ending}", IMAGE, frames(CUBE))
        before = {file: file.read_bytes() for file in tmp_path.iterdir()}
        with pytest.raises(InputError, match="already exists"):
            write_cube(tmp_path / f"a.{ending}", IMAGE, frames(CUBE * 0))
        with pytest.raises(BandloomError, match="Frame 3 is missing"):
            write_cube(tmp_path / f"a.{ending}", IMAGE, frames(CUBE * 0, skip=[3]), overwrite=True)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_real_lsm_files():
    for path in shared("fluorescence-lsm-5dyes").glob("*.lsm"):
        cube = open_cube(path)
        np.testing.assert_allclose(cube.image.wavelengths_nm, range(423, 694, 10), atol=0.5)
        with rasterio.open(path) as gdal:
            np.testing.assert_array_equal(pixels(cube), gdal.read())


def test_a_real_folder_of_bands():
    path = shared("cave-chart-and-stuffed-toy")
    assert open_cube(path).image.wavelengths_nm is None
    expected = [np.asarray(Image.open(file)) for file in sorted(path.glob("*.png"))]
    np.testing.assert_array_equal(pixels(open_cube(path, wavelengths="400:700:10")), expected)


def test_real_matlab_files():
    path = shared("jasper-ridge/jasperRidge2_R198.mat")
    expected = scipy.io.loadmat(path)["Y"].T.reshape(100, 100, 198, order="F")
    assert open_cube(path).image.wavelengths_nm is None
    np.testing.assert_array_equal(pixels(open_cube(path)).transpose(1, 2, 0), expected)
    for file, name in {
        "an_hsi_image_sub_for_demo": "hsi_img_sub",
        "an_hsi_img_for_class_demo": "hsi_sub",
    }.items():
        cube = open_cube(path := shared(f"muufl-crops/{file}.mat"))
        assert round(cube.image.wavelengths_nm[-1]) == 1043
        np.testing.assert_array_equal(pixels(cube).transpose(1, 2, 0), scipy.io.loadmat(path)[name])


@pytest.mark.parametrize("lines", [3, 6])
def test_a_twelve_bit_sensor_that_clipped_is_noticed(tmp_path, lines):
    raw, white = CUBE.copy(), np.full((5, lines, 7), 4000, np.uint16)
    raw[0, :2, 0] = white[1, :, 3] = 4095
    np.save(tmp_path / "raw.npy", raw)
    np.save(tmp_path / "white.npy", white)
    options = {"axes": "byx", "white": tmp_path / "white.npy", "dark": "none"}
    expected = np.zeros(CUBE.shape, bool)
    expected[0, :2, 0] = expected[1, :, 3] = True
    np.testing.assert_array_equal(np.isnan(calibrated(open_cube(tmp_path / "raw.npy", **options))), expected)
    assert np.isfinite(calibrated(open_cube(tmp_path / "raw.npy", **options, saturation=65535))).all()


def test_a_bare_tiff_with_its_bands_last_is_not_read_as_narrow_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 30, 6), "u2"))
    with pytest.raises(InputError, match="`axes="):
        open_cube(tmp_path / "a.tif")
    assert open_cube(tmp_path / "a.tif", wavelengths="400:900:100").image.shape == (6, 20, 30)


def test_band_numbers_are_no_wavelengths_whatever_unit_is_stated(tmp_path):
    metadata = {"wavelength": [1, 2, 3, 4, 5], "wavelength units": "Nanometers"}
    spectral.io.envi.save_image(str(tmp_path / "a.hdr"), YXB, metadata=metadata)
    assert open_cube(tmp_path / "a.hdr").image.wavelengths_nm is None


@pytest.mark.parametrize(("dtype", "top"), [("u2", 4095), ("u2", 65535), ("f8", 16383), ("u1", 255)])
def test_clipping_is_noticed_without_a_white(tmp_path, dtype, top):
    raw = (CUBE // 20).astype(dtype)
    raw[1, :2, 0] = top
    np.save(tmp_path / "raw.npy", raw)
    cube = open_cube(tmp_path / "raw.npy", axes="byx")
    np.testing.assert_array_equal(np.isnan(calibrated(cube)), raw == top)
    np.testing.assert_array_equal(pixels(cube), raw)
    assert np.isfinite(calibrated(open_cube(tmp_path / "raw.npy", axes="byx", saturation=1e6))).all()
