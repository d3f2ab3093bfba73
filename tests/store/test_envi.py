import shutil

import numpy as np
import pytest
import spectral.io.envi

from bandloom.protocols.errors import InputError
from bandloom.store.cubes import open_cube
from bandloom.store.formats import cube as foreign
from bandloom.store.summary import summarise
from tests.shared_data import shared

CUBE = np.arange(3 * 5 * 7).reshape(3, 5, 7)
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}
TYPES = {"u1": 1, "i2": 2, "f4": 4, "f8": 5, "u2": 12}


def write(folder, extra="", interleave="bsq", dtype="<u2", data="cube.img", header="cube.hdr"):
    CUBE.transpose(AXES[interleave]).astype(dtype).tofile(folder / data)
    (folder / header).write_text(
        f"ENVI\nsamples = 7\nlines = 5\nbands = 3\ndata type = {TYPES[dtype[1:]]}\n"
        f"interleave = {interleave}\nbyte order = {int(dtype[0] == '>')}\n{extra}\n",
        encoding="utf-8",
    )
    return folder / header


def pixels(cube):
    return np.stack([frame.pixels for frame in cube.frames()])


@pytest.mark.parametrize("interleave", AXES)
@pytest.mark.parametrize("dtype", ["<u1", ">i2", "<u2", ">f4", "<f8"])
def test_every_layout_gives_the_same_bands(tmp_path, monkeypatch, interleave, dtype):
    monkeypatch.setattr(foreign, "READ_BYTES", 150)
    cube = open_cube(write(tmp_path, interleave=interleave, dtype=dtype))
    assert (cube.image.shape, cube.image.mode, cube.image.dtype) == ((3, 5, 7), None, np.dtype(dtype).name)
    assert np.array_equal(cube.band(2), CUBE[2])
    assert np.array_equal(cube.spectrum(6, 1), CUBE[:, 1, 6])
    assert np.array_equal(pixels(cube), CUBE)


@pytest.mark.parametrize(
    ("data", "header"),
    [("a", "a.hdr"), ("a.bil", "a.bil.hdr"), ("a b.RAW", "a b.HDR"), ("a.1.dat", "a.1.hdr")],
)
def test_opens_by_header_or_by_data_file(tmp_path, data, header):
    write(tmp_path, data=data, header=header)
    for name in (data, header):
        assert np.array_equal(pixels(open_cube(tmp_path / name)), CUBE)


@pytest.mark.parametrize(
    ("extra", "wavelengths"),
    [
        ("wavelength units = Nanometers\nwavelength = {700, 500,\n 600,}", (700, 500, 600)),
        ("WAVELENGTH UNITS = \N{MICRO SIGN}m\nWavelength = {0.7, 0.5, 0.6}", (700, 500, 600)),
        ("wavelength units =\n; a note\nwavelengths = {700, 500, 600}", (700, 500, 600)),
        ("wavelength units = Unknown\nwavelength = {0.7, 0.5, 0.6}", (700, 500, 600)),
        ("wavelength units = Wavenumber\nwavelength = {1000, 2000, 4000}", (10000, 5000, 2500)),
        ("wavelength units = Index\nwavelength = {700, 500, 600}", None),
        ("wavelength = {1, 2, 3}", None),
        ("", None),
    ],
)
def test_wavelengths_are_in_nm_and_never_made_up(tmp_path, extra, wavelengths):
    cube = open_cube(write(tmp_path, extra))
    assert cube.image.wavelengths_nm == wavelengths
    assert tuple(frame.header.wavelength_nm for frame in cube.frames()) == (wavelengths or (None,) * 3)


@pytest.mark.parametrize(
    "resave",
    [
        str.upper,
        lambda text: text.replace(" ", "\xa0 "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n  "),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("byte order", f"history = {{{'a, ' * 4000}}}\nbyte order"),
        lambda text: text.replace("byte order", f"history = {'a' * 40000}\nbyte order"),
        lambda text: text.replace("byte order", "; old = {\nbyte order"),
    ],
)
def test_a_resaved_header_gives_the_same_cube(tmp_path, resave):
    header = write(tmp_path, "reflectance scale factor = 10000", interleave="bil", dtype=">i2")
    header.write_bytes(resave(header.read_text()).encode())
    cube = open_cube(header)
    assert cube.image.scale == 1e-4
    assert np.array_equal(pixels(cube), CUBE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lines = 5", "lines = 6", "too short: it has 210 bytes, and cube.hdr describes 252"),
        ("lines = 5", "lines = 2000000000", "too short|overflow.*2000000000"),
        ("samples = 7", "samples = 2000000000", "samples = 2000000000.*has 210 bytes"),
        ("samples = 7", "samples = 6", "too long: it has 210 bytes, and cube.hdr describes 180"),
        ("data type = 12", "data type = 1", "too long"),
        ("interleave = bsq", "", "interleave"),
        ("data type = 12", "", "data type"),
        ("samples = 7", "", "cannot be read as an ENVI cube"),
        ("ENVI", "NROWS 5", "not an ENVI header"),
        ("ENVI", "ENVI\nfile type = PCI", "file type 'PCI'"),
        ("ENVI", "ENVI\nwavelength = {500, 600}", "2 wavelengths for 3 bands"),
        ("ENVI", "ENVI\nwavelength = {red, green, blue}", "only numbers"),
        ("ENVI", "ENVI\nreflectance scale factor = 0", "above 0"),
    ],
)
def test_a_faulty_header_is_refused_with_the_cause(tmp_path, old, new, message):
    header = write(tmp_path)
    header.write_text(header.read_text().replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        open_cube(header)


def test_padding_is_told_from_pixels_that_the_header_leaves_out(tmp_path):
    header, data = write(tmp_path), tmp_path / "cube.img"
    whole = data.read_bytes()
    for padded in (whole.ljust(512, b"\0"), whole + b"\r\n", whole + bytes(70)):
        data.write_bytes(padded)
        assert np.array_equal(pixels(open_cube(header)), CUBE)
    # A header offset that is not stated; and a sample too few, where the last band is empty.
    for longer in (b"vendor" + whole, whole[:160].ljust(240, b"\0")):
        data.write_bytes(longer)
        with pytest.raises(InputError, match="too long"):
            open_cube(header)


def test_missing_and_ambiguous_files_are_named(tmp_path):
    write(tmp_path, data="cube.raw")
    write(tmp_path)
    (tmp_path / "lone.hdr").touch()
    (tmp_path / "notes.txt").touch()
    for name, message in {
        "cube.hdr": "could describe cube.img and cube.raw",
        "lone.hdr": "no data file",
        "notes.txt": "none of the formats",
        "absent": "does not exist",
        ".": "not a Bandloom scan",
    }.items():
        with pytest.raises(InputError, match=message):
            open_cube(tmp_path / name)
    with pytest.raises(InputError, match="Pixel 1,5 is outside"):
        open_cube(tmp_path / "cube.img").spectrum(1, 5)
    with pytest.raises(InputError, match="no acquisition 'red'"):
        open_cube(tmp_path / "cube.img", "red")


@pytest.mark.parametrize(
    ("file", "dtype", "offset", "interleave", "shape", "first_nm"),
    [
        ("corn-kernel/corn-kernel-hyperspectral.raw", "<u2", 0, "bil", (580, 31, 43), 366.551),
        ("headwall-hyperspec-dark/darkReference", "<u2", 0, "bil", (978, 1, 1600), 379.027),
        ("specim-fenix-calibration/Radiometric_8x2_1x1.dat", "<f4", 0, "bil", (363, 1, 384), 379.87),
        # Its header lists wavenumbers, with no unit.
        ("agilent-ftir/4_noimage_agg256.dat", "<f4", 1020, "bsq", (9, 8, 8), None),
    ],
)
def test_real_files(file, dtype, offset, interleave, shape, first_nm):
    path = shared(f"envi-files/{file}")
    cube = open_cube(path.with_suffix(".hdr"))
    assert cube.image.shape == shape
    assert (cube.image.wavelengths_nm or [None])[0] == first_nm
    stored = np.fromfile(path, dtype, offset=offset)
    np.testing.assert_array_equal(pixels(cube).transpose(AXES[interleave]).ravel(), stored)


def test_no_data_gains_and_bad_bands_are_honoured(tmp_path):
    fields = "data ignore value = 1\nbbl = {1, 0, 1}\nwavelength = {500, 600, 700}\n"
    header = write(tmp_path, fields + "data gain values = {2, 1, 0.5}\ndata offset values = {0, 0, -1}")
    expected = np.stack([np.where(CUBE[0] == 1, np.nan, CUBE[0] * 2), CUBE[2] * 0.5 - 1])
    cube = open_cube(header)
    assert cube.image.wavelengths_nm == (500, 700)
    np.testing.assert_array_equal(pixels(cube), expected)
    np.testing.assert_array_equal(cube.spectrum(1, 0), expected[:, 0, 1])
    whole = open_cube(header, all_bands=True)
    assert [frame.header.index for frame in whole.frames()] == [0, 2]
    facts = summarise(whole, (1, 0))
    assert (facts["shape"], facts["bad_bands"], facts["spectrum"]) == ([3, 5, 7], [1], CUBE[:, 0, 1].tolist())


def test_an_esri_header(tmp_path):
    write(tmp_path, interleave="bil", data="cube.bil").write_text(
        "BYTEORDER I\nLAYOUT BIL\nNROWS 5\nNCOLS 7\nNBANDS 3\nNBITS 16\n"
        "WAVELENGTHS\n900.5\n901\n902\nWAVELENGTHS_END\n"
    )
    cube = open_cube(tmp_path / "cube.bil")
    assert cube.image.wavelengths_nm == (900.5, 901, 902)
    assert np.array_equal(pixels(cube), CUBE)


@pytest.mark.filterwarnings("ignore:Parameters with non-lowercase")
def test_real_headers_agree_with_spectral_python(tmp_path):
    unknown = {"agilent-ftir", "day10", "gdal", "ntnu"}
    for header in shared("envi-files").glob("*/*.hdr"):
        shutil.copyfile(header, tmp_path / "a.hdr")
        with (tmp_path / "a.img").open("wb") as data:
            data.truncate((400 << 20) + 1)
        image = open_cube(tmp_path / "a.hdr", all_bands=True).image
        if header.name == "arcgis.hdr":
            assert (image.shape, image.wavelengths_nm[::635]) == ((636, 540, 510), (899.59, 1693.75))
            continue
        theirs = spectral.io.envi.read_envi_header(header)
        assert image.shape == tuple(int(theirs[key]) for key in ("bands", "lines", "samples"))
        assert image.scale == 1 / float(theirs.get("reflectance scale factor", 1))
        listed = tuple(float(nm) for nm in theirs.get("wavelength", ()) if nm)
        assert image.wavelengths_nm == (None if header.parent.name in unknown else listed)
    assert (
        round(
            open_cube(
                shared("envi-files/agilent-ftir/4_noimage_agg256.hdr"), wavelengths="cm-1"
            ).image.wavelengths_nm[0]
        )
        == 5025
    )
