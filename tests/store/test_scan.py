import json
from datetime import UTC, datetime

import numpy as np
import pytest
import yaozarrs
import zarr

from bandloom.analysis.reports.exports import export_raw
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import DamagedError, InputError
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.protocols.scan import FinishStatus, ScanDescription
from bandloom.store.cubes import open_cube
from bandloom.store.scan import ScanWriter, StoredScan
from bandloom.store.scan.copy import copy_scan

CUBE = np.random.default_rng(0).integers(0, 4096, (40, 5, 6), np.uint16)
CUBE[1] = 0


def frame(index, pixels):
    return Frame(FrameHeader(number=0, acquisition="image", index=index, wavelength_nm=500 + index), pixels)


def written(path, count=None, sweep="bands"):
    image = ImageDescription(
        name="image", sweep=sweep, shape=CUBE.shape, dtype="uint16", pixel_size_um=(25, 25)
    )
    writer = ScanWriter.create(path, ScanDescription(id="a", started=datetime.now(UTC), images=(image,)))
    for index, pixels in enumerate((CUBE if sweep == "bands" else CUBE.swapaxes(0, 1))[:count]):
        writer.add(frame(index, pixels))
    if count is None:
        writer.end(FinishStatus(state="complete"))
    return writer


@pytest.mark.parametrize("sweep", ["bands", "lines"])
def test_other_programs_read_a_scan(tmp_path, sweep):
    path = written(tmp_path / "a.ome.zarr", sweep=sweep).path
    yaozarrs.validate_zarr_store(path)
    np.testing.assert_array_equal(zarr.open_array(path / "image/0")[:], CUBE)
    cube = open_cube(path)
    np.testing.assert_array_equal(cube.band(33), CUBE[33])
    np.testing.assert_array_equal(cube.spectrum(4, 2), CUBE[:, 2, 4])
    assert StoredScan(path).complete


def test_what_was_not_taken_never_reads_as_zeros(tmp_path):
    scan = StoredScan(written(tmp_path / "a", 3).path)
    assert not scan.complete
    assert np.isnan(scan.cube().spectrum(0, 0)[3:]).all()
    assert [each.header.index for each in scan.cube().frames()] == [0, 1, 2]
    with pytest.raises(InputError, match=r"band 3 .* not taken"):
        scan.cube().band(3)


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"x" + path.read_bytes()[1:])]
)
def test_a_damaged_or_missing_chunk_names_its_frame(tmp_path, damage):
    writer = written(tmp_path / "a")
    damage(writer.array("image").file(1))
    for read in (
        lambda cube: cube.band(1),
        lambda cube: cube.spectrum(0, 0),
        lambda cube: list(cube.frames()),
    ):
        with pytest.raises(DamagedError, match=r"frame 1 \(image, 501 nm\)"):
            read(open_cube(writer.path))


def test_a_journal_cut_anywhere_keeps_its_whole_lines_and_can_be_continued(tmp_path):
    path = written(tmp_path / "a", 3).path
    journal = path / "_journal.jsonl"
    whole = journal.read_bytes()
    for length in range(0, len(whole), 23):
        journal.write_bytes(whole[:length])
        writer = ScanWriter(path)
        count = whole[:length].count(b"\n")
        assert writer.add(frame(count, CUBE[count])).header.number == count
        np.testing.assert_array_equal([each.pixels for each in open_cube(path).frames()], CUBE[: count + 1])


def test_a_retake_supersedes_a_frame_and_keeps_it(tmp_path):
    writer = written(tmp_path / "a")
    reader = StoredScan(writer.path)
    retake = writer.add(frame(2, CUBE[9]))
    assert (retake.header.number, retake.header.supersedes) == (40, 2)
    # A reader that has not seen the retake's line, as after a crash before it, still gets matching pixels.
    np.testing.assert_array_equal(reader.cube().band(2), CUBE[2])
    assert reader.cube().spectrum(0, 0)[2] == CUBE[2, 0, 0]
    np.testing.assert_array_equal(open_cube(writer.path).band(2), CUBE[9])
    np.testing.assert_array_equal(StoredScan(writer.path).frame(2).pixels, CUBE[2])


def test_a_copy_knows_which_frames_are_spoilt(tmp_path):
    writer = written(tmp_path / "a")
    writer.end(FinishStatus(state="failed", spoilt=(writer.add(frame(2, CUBE[9])).header.number,)))
    copy_scan(writer, tmp_path / "b")
    assert [index for _, index in StoredScan(tmp_path / "b").journal.spoilt] == [2]


def test_a_spoilt_frame_is_not_exported_as_a_good_one(tmp_path):
    written(tmp_path / "a").end(FinishStatus(state="failed", spoilt=(2,)))
    assert export_raw(open_cube(tmp_path / "a"), tmp_path / "a.hdr") == [2]
    assert np.isnan(np.fromfile(tmp_path / "a.img", "<f4").reshape(CUBE.shape)[2]).all()


def test_a_spoilt_frame_is_unusable_until_it_is_retaken(tmp_path):
    writer = written(tmp_path / "a", 3)
    writer.end(FinishStatus(state="failed", spoilt=(1, 2)))
    writer.add(frame(2, CUBE[2]))
    assert [each.header.usable for each in open_cube(writer.path).frames()] == [True, False, True]


def test_an_existing_scan_is_never_replaced(tmp_path):
    written(tmp_path / "a")
    with pytest.raises(InputError, match="already exists"):
        written(tmp_path / "a", 1)
    assert StoredScan(tmp_path / "a").complete


def test_a_newer_format_is_refused(tmp_path):
    group = written(tmp_path / "a").path / "zarr.json"
    content = json.loads(group.read_text())
    content["attributes"]["bandloom"].update(format_version=3, novelty=True)
    group.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"version 3.*upgrade"):
        open_cube(tmp_path / "a")


def test_a_scan_opens_by_a_path_that_goes_up(tmp_path):
    (tmp_path / "beside").mkdir()
    written(tmp_path / "beside/../a", 2)
    np.testing.assert_array_equal(open_cube(tmp_path / "beside/../a").band(0), CUBE[0])


def test_a_line_whose_file_is_cut_short_can_be_retaken(tmp_path):
    writer = written(tmp_path / "a", sweep="lines")
    writer.array("image").file(2).write_bytes(b"cut")
    writer.add(frame(2, CUBE[:, 2]))
    np.testing.assert_array_equal(open_cube(writer.path).band(33), CUBE[33])


def test_a_scan_without_its_journal_is_not_taken_for_another_programs(tmp_path):
    (written(tmp_path / "a", 3).path / "_journal.jsonl").unlink()
    for part in ("a", "a/image", "a/image/0"):
        with pytest.raises(InputError, match="has lost its _journal"):
            open_cube(tmp_path / part, axes="byx")
