"""Scans with time points, positions and focal planes, and what other programs make of them."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import zarr

from bandloom.pipeline.calibrate import Calibrate
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import CubeIndex, Frame, FrameHeader
from bandloom.protocols.scan import FinishStatus, ScanDescription
from bandloom.store.scan import ScanWriter, StoredScan
from bandloom.store.scan.copy import copy_scan
from bandloom.store.scan.writer import write_scan
from bandloom.store.summary import summarise
from tests.viewers import napari_layers

VALUES = np.random.default_rng(0).integers(1, 4096, (3, 2, 2, 2, 4, 5), np.uint16)
"""By t, p, z, c, y and x."""
LAST = CubeIndex(2, 1, 1)


def frame(image, at, index, pixels):
    return Frame(FrameHeader(number=0, acquisition=image.name, index=index, **at._asdict()), pixels)


def written(path, values=VALUES, sweep="bands", name="skin", subject="", lacking=0):
    t, p, z, *shape = values.shape
    facts = {"wavelengths_nm": (450, 532.5), "pixel_size_um": (25, 20), "interval_s": 30, "z_step_um": 2}
    image = ImageDescription(
        name=name, sweep=sweep, shape=shape, size_t=t, size_p=p, size_z=z, dtype="uint16", **facts
    )
    writer = ScanWriter.create(
        path, ScanDescription(id="scan-id", subject=subject, started=datetime.now(UTC), images=(image,))
    )
    frames = [
        frame(image, at, index, pixels)
        for at in image.cube_indices()
        for index, pixels in enumerate(values[at] if sweep == "bands" else values[at].swapaxes(0, 1))
    ]
    for each in frames[: len(frames) - lacking]:
        writer.add(each)
    return writer, image


@pytest.mark.parametrize("sweep", ["bands", "lines"])
@pytest.mark.parametrize("sizes", [(3, 2, 2), (3, 1, 1), (1, 2, 1), (1, 1, 2)])
def test_each_cube_is_read_back_on_its_own(tmp_path, sweep, sizes):
    values = VALUES[tuple(map(slice, sizes))]
    _, image = written(tmp_path / "a", values, sweep)
    scan = StoredScan(tmp_path / "a")
    assert scan.description.format_version == 2
    facts = summarise(scan.cube())
    assert facts["sizes"] == dict(zip("tpzcyx", values.shape, strict=True)) and facts["shape"] == [2, 4, 5]
    assert len(scan.journal.current) == scan.description.frame_count
    for at in image.cube_indices():
        cube, assembled = scan.cube(at=at), np.zeros(image.shape)
        for _, each in run_stages([Calibrate()], cube):
            assembled[image.extent(each.header.index)] = image.block(each.pixels)
            assert each.header.at == at
        np.testing.assert_array_equal(assembled, values[at])
        np.testing.assert_array_equal(cube.band(1), values[at][1])
        np.testing.assert_array_equal(cube.spectrum(4, 2), values[at][:, 2, 4])
        for _ in range(2):  # The second read of a band is straight from its file.
            window = np.s_[1:2, 2:4]
            np.testing.assert_array_equal(cube.frame(1, window).pixels, cube.frame(1).pixels[window])
    for p in range(sizes[1]):
        stored = zarr.open_array(scan.array_path("skin", p))[:]
        np.testing.assert_array_equal(stored, values[:, p].swapaxes(1, 2).squeeze())


def test_a_cube_outside_the_image_is_refused(tmp_path):
    writer, image = written(tmp_path / "a", VALUES[:1, :1, :1])
    with pytest.raises(InputError, match="no t=1"):
        writer.add(frame(image, CubeIndex(t=1), 0, VALUES[1, 0, 0, 0]))
    with pytest.raises(InputError, match="no z=1"):
        writer.cube(at=CubeIndex(z=1))
    np.testing.assert_array_equal(StoredScan(writer.path).cube().band(0), VALUES[0, 0, 0, 0])


def test_missing_retaken_and_spoilt_frames_belong_to_one_cube_also_in_a_copy(tmp_path):
    _, image = written(tmp_path / "a", lacking=1)
    writer, retaken = ScanWriter(tmp_path / "a"), CubeIndex(1, 1, 0)
    old = writer.add(frame(image, retaken, 1, np.full((4, 5), 7, np.uint16))).header.supersedes
    writer.end(FinishStatus(state="failed", spoilt=[2]))
    np.testing.assert_array_equal(writer.frame(old).pixels, VALUES[retaken][1])
    copy_scan(writer, tmp_path / "b")
    expected = VALUES[..., 0, 0].astype(float)
    expected[retaken][1], expected[LAST][1] = 7, np.nan
    for scan in map(StoredScan, (tmp_path / "a", tmp_path / "b")):
        cubes = [scan.cube(at=at) for at in image.cube_indices()]
        np.testing.assert_array_equal([cube.spectrum(0, 0) for cube in cubes], expected.reshape(-1, 2))
        unusable = [each.header.place for cube in cubes for each in cube.frames() if not each.header.usable]
        assert unusable == [("skin", 0, 0, 0, 1)]


@pytest.mark.parametrize("sweep", ["bands", "lines"])
def test_napari_shows_every_axis_to_scale(tmp_path, sweep):
    layers = napari_layers(written(tmp_path / "a.zarr", sweep=sweep)[0].path)
    assert list(layers) == [f"skin p{p}: {nm} nm" for p in (0, 1) for nm in (450, 532.5)]
    layer = layers["skin p1: 532.5 nm"]
    np.testing.assert_array_equal(layer.data, VALUES[:, 1, :, 1])
    assert list(layer.scale) == [30, 2, 25, 20] and layer.axis_labels == ("t", "z", "y", "x")


def test_napari_opens_an_export(tmp_path):
    image = ImageDescription(name="photo", shape=(3, 4, 5), dtype="float32", colour=True)
    bands = np.float32(VALUES[:, 0, 0, 0] / 4096)
    write_scan(tmp_path / "a.zarr", image, (frame(image, CubeIndex(), *each) for each in enumerate(bands)))
    layers = napari_layers(tmp_path / "a.zarr")
    for band, colour in zip(bands, ("red", "green", "blue"), strict=True):
        layer = layers[f"photo: {colour}"]
        assert layer.visible and layer.colormap.name == colour
        np.testing.assert_array_equal(layer.data, band)


def test_no_file_of_an_anonymous_copy_names_the_subject(tmp_path):
    scan, _ = written(tmp_path / "a", name="okafor-skin", subject="Okafor")
    copy_scan(scan, tmp_path / "b.zarr", anonymous=True)

    def contents(folder):
        files = [path for path in folder.rglob("*") if path.is_file()]
        return b"".join(bytes(path.relative_to(folder)) + path.read_bytes() for path in files).lower()

    for telling in (b"okafor", b"scan-id", scan.description.started.date().isoformat().encode()):
        assert telling in contents(scan.path) and telling not in contents(tmp_path / "b.zarr")
    assert "image-1 p0: 450 nm" in napari_layers(tmp_path / "b.zarr")


def test_a_format_1_scan_stays_format_1_through_a_retake_and_converts_to_format_2(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/version-1.zip", tmp_path)
    path = tmp_path / "scan.ome.zarr"

    def keys():
        lines = map(json.loads, (path / "_journal.jsonl").read_text().splitlines())
        return {key for line in lines for key in line.get("frame", ())}

    writer, known = ScanWriter(path), keys()
    old = writer.cube().frame(0)
    writer.add(Frame(old.header, old.pixels // 2))
    writer.end(FinishStatus(state="complete"))
    scan = StoredScan(path)
    assert scan.description.format_version == 1 and keys() - known <= {"vouched"}
    np.testing.assert_array_equal(scan.frame(old.header.number).pixels, old.pixels)
    copy_scan(scan, tmp_path / "new.zarr")
    assert StoredScan(tmp_path / "new.zarr").description.format_version == 2
    layer = napari_layers(tmp_path / "new.zarr")[f"{old.header.acquisition}: {old.header.wavelength_nm:g} nm"]
    np.testing.assert_array_equal(layer.data, old.pixels // 2)
