import json
import re
import shutil
import socket
import sys
import time
import uuid
from datetime import UTC, date, datetime

import numpy as np
import pytest
import scipy.io
import tifffile
import yaozarrs
import zarr
from PIL import Image

from bandloom.cli.main import main
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import ClassMap, Frame, FrameHeader, MapHeader
from bandloom.protocols.plan import Acquisition, Plan
from bandloom.protocols.products import map_products
from bandloom.protocols.scan import FinishStatus, ScanDescription
from bandloom.store.formats.export import public_name, write_cube
from bandloom.store.labels import read_labels
from bandloom.store.scan import ScanWriter, StoredScan, results
from bandloom.store.tables.table import read_table
from tests.rigs import until

SUBJECT, NAME = "Patient-0815", "patient_0815-left"
NM = (460.0, 545.0, 610.0, 700.0)
CLASSES = np.repeat([[1] * 12 + [2] * 12], 20, axis=0).astype("u1")
TRUE = np.where(CLASSES == 1, np.reshape([0.2, 0.3, 0.4, 0.5], (4, 1, 1)), 0.25)
COUNTS = np.rint(100 + TRUE * 400 * np.reshape([10, 20, 5, 10], (4, 1, 1))).astype("u2")


def stored(path, kind, planes, exposures):
    count = 2 if kind == "dark" else 4
    image = ImageDescription(
        name=NAME,
        mode="reflectance" if kind == "scan" else None,
        shape=(count, 20, 24),
        dtype=planes.dtype.name,
        wavelengths_nm=NM[:count],
    )
    description = ScanDescription(
        id=f"{kind}-{SUBJECT}",
        kind=kind,
        subject=SUBJECT,
        started=datetime(2026, 3, 4, tzinfo=UTC),
        rig={"config": f"C:/{SUBJECT}/camera.cfg"},
        plan=Plan(name=SUBJECT, acquisitions=(Acquisition(name=NAME, bands=NM),)),
        images=(image,),
    )
    writer = ScanWriter.create(path, description)
    for index, pixels in enumerate(planes):
        writer.add(
            Frame(FrameHeader(number=0, acquisition=NAME, index=index, exposure_ms=exposures[index]), pixels)
        )
    writer.end(
        FinishStatus(state="complete" if len(planes) == count else "aborted", reason=f"{SUBJECT} moved")
    )
    return writer


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    white = stored(folder / "white", "white", np.full(TRUE.shape, 4100, "u2"), [10] * 4)
    dark = stored(folder / "dark", "dark", np.stack([CLASSES * 0 + 100, CLASSES * 0]).astype("f4"), [1, 1])
    for name, count in {"whole": 4, "cut": 3}.items():
        scan = stored(folder / name, "scan", COUNTS[:count], [10, 20, 5, 10])
        scan.keep_reference(NAME, white.cube(), range(4))
        scan.keep_reference(NAME, dark.cube(), range(2))
    header = MapHeader(
        scan_id=SUBJECT,
        acquisition=NAME,
        provisional=False,
        bands_used=4,
        accuracy=None,
        classes=(1, 2),
        class_names=("=normal", "tumour"),
    )
    class_map = ClassMap(header, CLASSES, np.zeros((2, 20, 24), "f4"))
    for product in map_products(class_map, StoredScan(folder / "whole").description.image()):
        results.save_product(folder / "whole", product)
    return folder


@pytest.fixture
def bandloom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["bandloom", *map(str, words), "--json"])
        with pytest.raises(SystemExit) as ending:
            main()
        answer = json.loads(capsys.readouterr().out)
        assert ending.value.code == status, answer
        return answer

    return run


@pytest.mark.parametrize("ending", ["hdr", "ome.tif", "mat"])
def test_raw_counts_never_pass_for_reflectance(bandloom, scans, ending):
    assert "raw counts" in bandloom("convert", scans / "whole", f"raw.{ending}")["content"]
    facts = bandloom("info", f"raw.{ending}", "--pixel", "0,0")
    assert (facts["spectrum"], facts["calibrated"]) == (COUNTS[:, 0, 0].tolist(), False)
    assert "raw counts" in bandloom("convert", f"raw.{ending}", "a.png", status=2)["error"]


@pytest.mark.parametrize("ending", ["hdr", "ome.tif", "mat", "zarr"])
def test_reflectance_stays_reflectance_and_missing_bands_are_nan(bandloom, scans, ending):
    assert bandloom("convert", scans / "cut", f"a.{ending}", "--reflectance")["empty_frames"] == [3]
    assert bandloom("info", f"a.{ending}")["calibrated"]
    bandloom("convert", f"a.{ending}", "again.tif", "--reflectance")
    again = tifffile.imread("again.tif")
    np.testing.assert_allclose(again[:3], TRUE[:3], atol=1e-6)
    assert np.isnan(again[3]).all()


def test_frames_never_taken_are_not_zeros(bandloom, scans):
    for ending in ("mat", "zarr"):
        bandloom("convert", scans / "cut", f"a.{ending}")
    for counts in (
        scipy.io.loadmat("a.mat")["raw_counts"].transpose(2, 0, 1),
        zarr.open(f"a.zarr/{NAME}/0")[:],
    ):
        np.testing.assert_array_equal(counts[:3], COUNTS[:3])
        assert np.isnan(counts[3]).all()


def test_anonymous_exports_hold_no_identifier(bandloom, scans, tmp_path):
    for ending in ("hdr", "ome.tif", "mat", "zarr", "csv", "geojson", "png"):
        bandloom("convert", scans / "whole", f"raw.{ending}", "--anonymous")
        bandloom("convert", scans / "whole", f"calibrated.{ending}", "--anonymous", "--reflectance")
    bandloom("convert", scans / "whole", "map.tif", "--map", "--anonymous")
    for path in tmp_path.rglob("*"):
        content = str(path.relative_to(tmp_path)).encode() + (path.read_bytes() if path.is_file() else b"")
        assert b"atient" not in content and b"2026-03" not in content, path
    yaozarrs.validate_zarr_store(tmp_path / "raw.zarr")
    bandloom("convert", "raw.zarr", "again.tif", "--reflectance")
    np.testing.assert_allclose(tifffile.imread("again.tif"), TRUE, atol=1e-6)
    bandloom("convert", scans / "whole", "named.zarr")
    assert bandloom("info", "named.zarr")["subject"] == SUBJECT
    assert results.has_map(tmp_path / "named.zarr")


ANONYMOUS = {
    "a.hdr": [], "a.ome.tif": [], "a.mat": [], "a.zarr": [], "b.zarr": ["--reflectance"], "a.csv": [],
    "a.png": [], "a.geojson": [], "a.zip": [], "map.ome.tif": ["--map"],
}  # fmt: skip
RANDOM_ID = re.compile(rb"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}")


def test_anonymous_exports_are_the_same_at_another_time_and_place(bandloom, scans, tmp_path, monkeypatch):
    def exported(place):
        copy = shutil.copytree(scans / "whole", tmp_path / f"{place}.zarr")
        (out := tmp_path / place).mkdir()
        for name, options in ANONYMOUS.items():
            bandloom("convert", copy, out / name, "--anonymous", *options)
        with monkeypatch.context() as patch:
            patch.setattr("bandloom.store.formats.matlab.LARGEST_OLD_MATLAB", 0)
            bandloom("convert", copy, out / "hdf5.mat", "--anonymous")
        files = [path for path in out.rglob("*") if path.is_file()]
        return {path.relative_to(out): RANDOM_ID.sub(b"", path.read_bytes()) for path in files}

    first, ended = exported("here"), time.time()
    until(lambda: time.time() > ended + 2)  # A zip's clock ticks every two seconds.
    second = exported("there")
    assert not [name for name in first | second if first.get(name) != second.get(name)]
    for private in (str(tmp_path), socket.gethostname(), date.today().isoformat(), f"{uuid.getnode():012x}"):
        assert len(private) < 6 or not [name for name in first if private.encode() in first[name]]


def test_no_export_holds_the_mac_address(bandloom, scans, tmp_path):
    for name, options in {"a.ome.tif": [], "map.ome.tif": ["--map"]}.items():
        bandloom("convert", scans / "whole", name, *options)
        ids = re.findall(rb"urn:uuid:([\w-]+)", (tmp_path / name).read_bytes())
        assert [uuid.UUID(each.decode()).version for each in ids] == ([] if options else [4])


@pytest.mark.parametrize(
    ("name", "kept"), [("vis", True), ("em-520", True), ("doe-left", False), ("flank-2026-03-04", False)]
)
def test_a_name_that_tells_who_or_when_is_replaced(name, kept):
    assert public_name(name, "Jane Doe") == (name if kept else "image-1")


def test_maps_outlines_spectra_and_a_picture(bandloom, scans):
    bandloom("convert", scans / "whole", "map.tif", "--map")
    bandloom("convert", scans / "whole", "a.geojson")
    bandloom("convert", "map.tif", "a.zip")
    for name in ("map.tif", "a.geojson", "a.zip"):
        labels = read_labels(name)
        assert labels.names == {1: "=normal", 2: "tumour"}
        np.testing.assert_array_equal(labels.values, CLASSES)
    bandloom("convert", scans / "cut", "a.csv", "--labels", "a.zip")
    table = read_table("a.csv")
    assert (table.column("class"), table.column("700.0")) == (["=normal", "tumour"], ["", ""])
    np.testing.assert_allclose(table.numbers("610.0"), [0.4, 0.25], atol=1e-6)
    bandloom("convert", scans / "whole", "a.png")
    red, green, blue = Image.open("a.png").getpixel((0, 0))
    assert red > green > blue


@pytest.mark.parametrize("kind", [{"sweep": "lines", "wavelengths_nm": NM[2::-1]}, {"colour": True}])
def test_pictures_and_spectra_of_lines_and_of_colour(bandloom, kind):
    image = ImageDescription(name="a", shape=(3, 20, 24), dtype="float32", **kind)
    planes = TRUE[2::-1].swapaxes(0, 1) if image.sweep == "lines" else TRUE[2::-1]
    headers = (FrameHeader(number=0, acquisition="a", index=index) for index in range(len(planes)))
    write_cube("a.zarr", image, map(Frame, headers, planes.astype("f4")))
    bandloom("convert", "a.zarr", "a.png")
    red, green, blue = Image.open("a.png").getpixel((0, 19))
    assert red > green > blue
    tifffile.imwrite("labels.tif", CLASSES)
    bandloom("convert", "a.zarr", "a.csv", "--labels", "labels.tif")
    np.testing.assert_allclose(read_table("a.csv").numbers(4), [0.4, 0.25], atol=1e-6)


def test_nothing_is_replaced_unless_asked_and_never_the_input(bandloom, scans):
    bandloom("convert", scans / "whole", "a.hdr")
    assert "already exists" in bandloom("convert", scans / "cut", "a.hdr", status=2)["error"]
    assert "being read" in bandloom("convert", "a.hdr", "a.img", "--overwrite", status=2)["error"]
    assert bandloom("info", "a.img")["bad_bands"] == []
    bandloom("convert", scans / "cut", "a.hdr", "--overwrite")
    assert bandloom("info", "a.img")["bad_bands"] == [3]


def test_another_instruments_raw_cube_from_training_to_map(bandloom, scans):
    noisy = 100 + TRUE * 4000 + np.random.default_rng(0).normal(0, 5, TRUE.shape)
    for name, values in {
        "raw": noisy,
        "white": np.full((4, 1, 24), 4100),
        "dark": np.full((4, 1, 24), 100),
    }.items():
        np.save(f"{name}.npy", values.transpose(1, 2, 0).astype("u2"))
    described = ("raw.npy", "--wavelengths", "460,545,610,700")
    referenced = (*described, "--white", "white.npy", "--dark", "dark.npy")
    assert "--white" in bandloom("convert", *described, "a.tif", "--reflectance", status=2)["error"]
    assert len(bandloom("register", *referenced, "--out", "registered.hdr")["transforms"]) == 4
    bandloom("convert", scans / "whole", "drawn.geojson")
    bandloom("train", *referenced, "--labels", "drawn.geojson", "--method", "linear", "--out", "model")
    bandloom("convert", scans / "whole", "exported.hdr", "--reflectance")
    for number, cube in enumerate([referenced, [scans / "whole"], ["exported.hdr"], ["registered.hdr"]]):
        bandloom("classify", *cube, "--model", "model", "--out", f"{number}.tif")
        assert (tifffile.imread(f"{number}.tif") == CLASSES).mean() > 0.9


def test_registering_never_replaces_the_raw_scan_or_a_reference(bandloom, scans):
    bandloom("convert", scans / "whole", "a.zarr")
    assert "being read" in bandloom("register", "a.zarr", "--out", "a.zarr", "--overwrite", status=2)["error"]
    assert not bandloom("info", "a.zarr")["calibrated"]
    np.save("raw.npy", COUNTS)
    scipy.io.savemat("lamp.mat", {"white": COUNTS})
    referenced = ("--axes", "byx", "--white", "lamp.mat:white", "--dark", "none", "--reflectance")
    answer = bandloom("convert", "raw.npy", "lamp.mat", *referenced, "--overwrite", status=2)
    assert "being read" in answer["error"]


def test_exported_counts_take_no_other_white(bandloom, scans):
    bandloom("convert", scans / "whole", "raw.hdr")
    np.save("white.npy", np.full(TRUE.shape, 4100))
    referenced = ("--axes", "byx", "--white", "white.npy", "--dark", "none", "--reflectance")
    assert "raw counts" in bandloom("convert", "raw.hdr", "a.tif", *referenced, status=2)["error"]
