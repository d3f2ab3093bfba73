"""A home of each simulated rig, as release 0.2.0 (commit c9ac2bd) left it. Never change the archive.

Each holds references, a retaken scan with drawn regions, an aborted scan, a queued one and lamp hours.
Beside them are a model of every method, and what `values.py` read with that release. In `queue.json`,
`{home}` stands for the home's path.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from bandloom.hil.simulated import SimulatedRig
from bandloom.simulators.bench import BenchConfig
from bandloom.store.scan import StoredScan
from tests.released import values

SHAPES = {"lctf": (48, 64), "dual-lctf": (48, 64), "pushbroom": (250, 24), "widefield": (96, 128)}
SUBJECT = 12
PIXEL_MODELS = "default linear adaptive tensor-svm spectrum-svm spectrum-knn pca-knn mrmr-knn"


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(Path(__file__).with_name("version-1-homes.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for queue in tmp_path.glob("*/queue.json"):
        queue.write_text(queue.read_text().replace("{home}", queue.parent.as_posix()))
    return tmp_path


@pytest.fixture(params=SHAPES)
def home(request, folder):
    return folder / request.param


def known(found, expected):
    """Without the fields that later releases have added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {name: known(value, expected[name]) for name, value in found.items() if name in expected}
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return list(map(known, found, expected))
    return found


def test_frames_references_maps_and_labels_are_as_stored(home):
    expected = json.loads(home.with_suffix(".json").read_text())
    assert known(values.stored(home), expected) == expected


def test_calibrated_values_are_equal(home):
    found = values.calibrated(home)
    with np.load(home.with_suffix(".npz")) as expected:
        assert found.keys() == expected.keys()
        for name, cube in expected.items():
            np.testing.assert_allclose(found[name], cube, 1e-3, 1e-3 * np.nanmean(cube), err_msg=name)


@pytest.mark.parametrize("method", PIXEL_MODELS.split())
def test_a_model_gives_the_same_map(folder, method):
    model = folder / "models" / f"{method}.model"
    # Rounding differs between processors, which may tip a pixel on a border.
    assert (values.applied(model) != np.load(model.with_suffix(".npy"))).sum() <= 3


@pytest.mark.parametrize("method", ["roi-lda", "roi-tree"])
def test_a_region_model_gives_the_same_verdicts(folder, method):
    model = folder / "models" / f"{method}.model"
    expected = np.load(model.with_suffix(".npy"))
    assert expected.size
    np.testing.assert_allclose(values.applied(model), expected, atol=1e-3)


def test_a_daemon_carries_on_in_the_home(home):
    def ageless(rig):
        return rig.replace(safety=rig.safety.replace(dark_max_age_h=1e6, white_max_age_h=1e6))

    scans = values.scans_of(home)
    lamps, before = json.loads((home / "lamps.json").read_text()), values.raw(scans["aborted"])
    references = sorted(home.glob("references/*/*"))
    config = BenchConfig(rig=home.name, shape=SHAPES[home.name], subject=SUBJECT, time_scale=0)
    with SimulatedRig(config, home, [], ageless) as rig:
        client, retaken = rig.client, scans["retaken"]
        assert {job.subject for job in client.scans()} == set(scans)
        assert {each.name for each in client.models() if not each.problem} == {
            path.name for path in home.glob("data/models/*")
        }
        for name, lamp in lamps.items():
            assert client.status().devices[name].readings["hours"] >= lamp["hours"] > 100

        found = {
            (each.acquisition, each.name): each.value for each in client.findings(retaken.description.id)
        }
        files = (json.loads(path.read_text()) for path in retaken.path.glob("_results/findings/*/*.json"))
        kept = {(each["acquisition"], each["name"]): each["value"] for each in files}
        assert kept and known(found, kept) == kept

        (queued,) = client.queue().jobs
        resumed = client.wait(client.resume(scans["aborted"].description.id, same_subject=True))
        assert (resumed.state, resumed.error, resumed.quality.missing_frames) == ("complete", None, 0)
        after = values.raw(StoredScan(resumed.path))
        assert after["complete"] and after["checksums"][: len(before["checksums"])] == before["checksums"]

        client.resume()
        assert (client.wait(queued).state, client.job(queued).error) == ("complete", None)
        assert client.scan(retaken.description.plan).quality.missing_frames == 0
    assert sorted(home.glob("references/*/*")) == references
