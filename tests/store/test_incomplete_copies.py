import json
import shutil

import numpy as np
import pytest
import tifffile

from bandloom.analysis.preview import prepared_frames
from bandloom.analysis.reports import exports
from bandloom.analysis.scans import process_scan
from bandloom.cubes.cube import Cube
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.errors import DamagedError
from bandloom.protocols.frames import Frame
from bandloom.simulators.bench import BenchConfig
from bandloom.store.cubes import open_cube
from bandloom.store.scan import ScanWriter, StoredScan
from bandloom.store.summary import summarise
from tests.made_scans import write_scan
from tests.rigs import bandloom


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    config = BenchConfig(rig="pushbroom", shape=(250, 64), time_scale=0)
    with SimulatedRig(config, tmp_path_factory.mktemp("home")) as sim:
        yield sim


@pytest.fixture(scope="module")
def whole(sim):
    return StoredScan(sim.client.scan().path)


@pytest.fixture
def copy(whole, tmp_path):
    path = shutil.copytree(whole.path, tmp_path / "copy.zarr")
    edit_description(path, lambda written: written.pop("references"))  # As 0.2.0 stored it.
    return path


@pytest.fixture
def bands(tmp_path):
    facts = {"wavelengths_nm": (500.0, 600.0, 700.0)}
    return write_scan(tmp_path / "bands.zarr", {"vis": (np.full((3, 20, 24), 0.5), facts)}).path


def edit_description(path, edit):
    group = json.loads((path / "zarr.json").read_bytes())
    edit(group["attributes"]["bandloom"])
    (path / "zarr.json").write_text(json.dumps(group))


def remove(path, pattern):
    found = next(path.glob(pattern))
    shutil.rmtree(found) if found.is_dir() else found.unlink()


def assert_only_raw_counts(path, missing):
    for calibrate in (
        lambda cube: exports.export_calibrated(cube, path.with_name("out.hdr")),
        lambda cube: exports.export_picture(cube, path.with_name("out.png")),
        lambda cube: list(process_scan(cube.scan)),
        lambda cube: list(prepared_frames(cube.scan)),
        lambda cube: Cube(cube).spectrum(3, 3, 1),
    ):
        with pytest.raises(DamagedError, match=f"lacks {missing}"):
            calibrate(open_cube(path))
    assert not list(path.parent.glob("out.*"))
    assert None not in summarise(open_cube(path), (3, 3))["spectrum"]
    assert exports.export_raw(open_cube(path), path.with_name("raw.hdr")) == []


@pytest.mark.parametrize("kind", ["dark", "blank", "wavelength"])
def test_a_lost_reference_is_named(copy, kind):
    remove(copy, f"_references/*/{kind}")
    assert_only_raw_counts(copy, f"its {kind} reference")


@pytest.mark.parametrize("part", ["_journal.jsonl", "zarr.json", "white/0/zarr.json", "white/0/c/2"])
def test_a_lost_part_of_a_reference_is_named(bands, part):
    remove(bands, f"_references/vis/white/{part}")
    assert_only_raw_counts(bands, "part of its white reference")


def test_a_lost_flat_is_named(tmp_path):
    path = write_scan(tmp_path / "a.zarr", {"dye": (np.ones((1, 20, 24)), {"mode": "fluorescence"})}).path
    edit_description(path, lambda written: written["plan"]["acquisitions"][0].update(flat=True))
    with pytest.raises(DamagedError, match="lacks its flat reference"):
        list(process_scan(StoredScan(path)))


def test_a_lost_model_is_named_and_a_copy_does_without(bands):
    edit_description(bands, lambda written: written.update(classified="vis"))
    assert_only_raw_counts(bands, "the model")
    exports.export_raw(open_cube(bands), again := bands.with_name("again.zarr"))
    assert list(process_scan(StoredScan(again)))


def test_a_retake_never_passes_for_the_frame_that_it_set_aside(bands):
    writer = ScanWriter(bands)
    writer.add(Frame(writer.frame(1).header, writer.frame(1).pixels + 1))
    assert list(process_scan(StoredScan(bands)))
    remove(bands, "_superseded")
    assert_only_raw_counts(bands, "frame 1 .*set aside")
    with pytest.raises(DamagedError, match="lacks frame 1"):
        StoredScan(bands).frame(1)


@pytest.mark.parametrize("lost_first", [True, False])
def test_an_anonymous_copy_knows_its_references_without_its_rig(copy, lost_first):
    if lost_first:
        remove(copy, "_references/*/wavelength")
    exports.export_raw(open_cube(copy), anonymous := copy.with_name("anonymous.zarr"), anonymous=True)
    if not lost_first:
        remove(anonymous, "_references/*/wavelength")
    assert_only_raw_counts(anonymous, "its wavelength reference")


def test_training_and_classifying_refuse_it(whole, copy, tmp_path):
    labels = np.ones(whole.description.image().shape[1:], "u1")
    labels[:, 32:] = 2
    tifffile.imwrite(tmp_path / "labels.tif", labels)
    train = "--labels", tmp_path / "labels.tif", "--method", "linear", "--out"
    bandloom("train", copy, *train, tmp_path / "a.model")
    remove(copy, "_references/*/blank")
    for command in (
        ("train", copy, *train, tmp_path / "b.model"),
        ("classify", copy, "--model", tmp_path / "a.model", "--out", tmp_path / "map.tif"),
        ("convert", copy, tmp_path / "spectra.csv", "--labels", tmp_path / "labels.tif"),
    ):
        assert "lacks its blank reference" in bandloom(*command, status=1)


def test_a_stage_host_refuses_it(sim, copy):
    remove(copy, "_references/*/blank")
    remove(copy, "_results")
    job = sim.client.wait(sim.client.resume(str(copy)))
    assert "lacks its blank reference" in job.error and not job.quality
