"""Files that others hold, shares, long paths, reserved names and private files."""

import os
import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from bandloom.daemon.keyring import Keyring, private_folder
from bandloom.protocols.errors import BandloomError, InputError
from bandloom.protocols.frames import Finding, Frame
from bandloom.protocols.home import Home
from bandloom.store import windows
from bandloom.store.files import new_path, write_durably
from bandloom.store.scan import ScanWriter, StoredScan, results
from bandloom.store.scan.copy import copy_scan
from tests.made_scans import write_scan
from tests.permissions import others_can_read

only_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has this rule")
SHARED_FOR_READING, EXCLUSIVE = 1, 0
WINDOW = np.s_[1:3, 1:3]


def small_scan(path, name="reflectance"):
    return write_scan(path, {name: ([np.full((4, 4), 0.5)] * 2, {"wavelengths_nm": (500, 600)})})


def retake(path):
    writer = ScanWriter(path)
    writer.add(Frame(writer.frame(0).header, np.full((4, 4), 7, np.uint16)))


def assert_retaken(path):
    scan = StoredScan(path)
    assert (scan.cube().band(0) == 7).all() and (scan.frame(0).pixels > 1000).all()
    assert scan.reference_kinds("reflectance") == ("dark", "white")


@contextmanager
def held(path, sharing, seconds=0.3):
    """As a virus scanner or a backup holds it."""
    import _winapi

    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)
    over = threading.Event()
    holder = threading.Thread(target=lambda: (over.wait(seconds), _winapi.CloseHandle(handle)))
    holder.start()
    try:
        yield
    finally:
        over.set()
        holder.join()


@only_windows
@pytest.mark.parametrize("sharing", [SHARED_FOR_READING, EXCLUSIVE])
@pytest.mark.parametrize("name", ["reflectance/0/c/0/0/0", "reflectance/0/zarr.json", "_journal.jsonl"])
def test_a_retake_waits_for_whoever_holds_a_file(tmp_path, name, sharing):
    path = small_scan(tmp_path / "scan").path
    with held(path / name, sharing):
        retake(path)
    assert_retaken(path)


@only_windows
def test_a_held_frame_is_not_called_damaged(tmp_path):
    scan = small_scan(tmp_path / "scan")
    whole = scan.frame(0).pixels
    for _ in ("checked", "mapped"):
        with held(scan.array("reflectance").file(0), EXCLUSIVE):
            assert (scan.frame(0, WINDOW).pixels == whole[WINDOW]).all()


@only_windows
def test_results_are_replaced_and_forgotten_under_a_reader(tmp_path):
    finding = Finding(scan_id="a", acquisition="a", name="a", value=1)
    results.save_finding(tmp_path, finding)
    (file,) = tmp_path.rglob("a.json")
    with held(file, SHARED_FOR_READING):
        results.save_finding(tmp_path, finding.replace(value=2))
    with held(file, EXCLUSIVE):
        assert [each.value for each in results.load_findings(tmp_path)] == [2]
    with held(file, SHARED_FOR_READING):
        results.forget(tmp_path)
    assert not list(tmp_path.iterdir())


@only_windows
def test_a_file_that_stays_held_is_named_and_nothing_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "HELD_TIMEOUT_S", 0.05)
    scan = small_scan(tmp_path / "scan")
    before = scan.frame(0).pixels
    with scan.array("reflectance").file(0).open("rb"), pytest.raises(BandloomError, match="holds it open"):
        retake(scan.path)
    assert (StoredScan(scan.path).cube().band(0) == before).all()

    write_durably(table := tmp_path / "table.csv", b"old")
    with table.open("rb"), pytest.raises(PermissionError, match="holds it open") as refusal:
        write_durably(table, b"new")
    assert refusal.value.filename == str(table) and table.read_bytes() == b"old"


@only_windows
@pytest.mark.parametrize("name", ["NUL", "aux.tif", "Com1", "mouse.", "mouse:1.tif", "why?"])
def test_a_reserved_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Windows cannot"), new_path(tmp_path / name):
        pass


@only_windows
@pytest.mark.parametrize("name", ["aux", "left."])
def test_an_acquisition_with_a_reserved_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Windows cannot"):
        small_scan(tmp_path / "scan", name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(windows.paths_are_limited(), reason="LongPathsEnabled is off")
def test_a_long_path_works_or_is_refused_where_windows_limits_it(tmp_path, monkeypatch):
    (folder := tmp_path.joinpath(*["é" + "x" * 99] * 3)).mkdir(parents=True)
    retake(small_scan(folder / "scan").path)
    assert_retaken(folder / "scan")

    monkeypatch.setattr(windows, "paths_are_limited", lambda: True)
    with pytest.raises(InputError, match="LongPathsEnabled"):
        StoredScan(folder / "scan").cube().band(0)
    # Only what lies inside it would be too deep.
    with pytest.raises(InputError, match="LongPathsEnabled"):
        small_scan(tmp_path / ("y" * (215 - len(str(tmp_path)))))


@pytest.mark.skipif("BANDLOOM_TEST_SHARE" not in os.environ, reason="BANDLOOM_TEST_SHARE names no share")
def test_a_scan_lies_on_a_share():
    folder = Path(tempfile.mkdtemp(dir=os.environ["BANDLOOM_TEST_SHARE"] + "\\"))
    retake(small_scan(folder / "scan").path)
    assert_retaken(folder / "scan")
    shutil.rmtree(folder)


def test_secrets_are_private_in_a_folder_that_is_not(tmp_path):
    home = Home(tmp_path)
    home.private.mkdir()
    if not others_can_read(home.private):
        pytest.skip("new folders are private here anyway")
    Keyring(home).add("robot", tmp_path / "robot.key")
    assert not others_can_read(private_folder(home)) and not others_can_read(tmp_path / "robot.key")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot flush a folder")
def test_every_folder_is_flushed_after_its_last_new_name(tmp_path, monkeypatch):
    flushed, fsync = {}, os.fsync

    def note(descriptor):
        fsync(descriptor)
        if os.path.isdir(descriptor):  # noqa: PTH112
            flushed[os.fstat(descriptor).st_ino] = set(os.listdir(descriptor))  # noqa: PTH208

    monkeypatch.setattr(os, "fsync", note)
    scan = small_scan(tmp_path / "scan")
    retake(scan.path)
    results.save_finding(scan.path, Finding(scan_id="a", acquisition="a", name="a", value=1))
    copy_scan(scan, tmp_path / "copy")
    # The helper makes these two by hand.
    by_hand = {scan.path / "_references", scan.path / "_references/reflectance"}
    for folder in {path for path in tmp_path.rglob("*") if path.is_dir()} - by_hand:
        assert folder.name in flushed[folder.parent.stat().st_ino], folder
