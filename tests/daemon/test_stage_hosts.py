"""A chain split over processes and machines, with a user's own stage in it."""

import os
import subprocess

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.daemon.keyring import Keyring
from bandloom.daemon.supervisor.service import Serving
from bandloom.pipeline.registry import stage_class
from bandloom.protocols.errors import InputError
from bandloom.protocols.home import Home
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.cubes import open_cube
from bandloom.store.model import load_model, save_model
from tests.rigs import SMALL, command_line, free_ports, simulated, until

BANDS = "450:900:25"
OWN_STAGE = """
import numpy as np
from bandloom.pipeline.stage import Stage
from bandloom.protocols.frames import Finding

class Means(Stage):
    topic = "means"

    def start(self, image, references):
        self.name, self.means = image.name, []

    def push(self, frame):
        if frame.header.wavelength_nm == 900 and not self.means:
            raise ZeroDivisionError("a fault of my own")
        self.means.append(float(np.nanmean(frame.pixels)))
        return [frame]

    def finish(self):
        return [Finding(acquisition=self.name, name="means", value=self.means)]
"""
HOSTS = {
    "first": {"stages": ["calibrate", "register", "assess"]},
    "second": {"after": "first", "stages": ["lab_stages:Means", "classify"], "remote": True},
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("hosts"), free_ports(3)
    (folder / "lab_stages.py").write_text(OWN_STAGE)
    Keyring(Home(folder / "home")).add("host", folder / "host.key")
    scenes = [make_phantom(subject, SMALL) for subject in range(3)]
    examples = [
        Example(SimulatedCube(scene, range(450, 901, 25), seed), scene.labels, str(seed))
        for seed, scene in enumerate(scenes)
    ]
    save_model(train(examples, method="linear"), folder / "model")
    serving = Serving(listen=("127.0.0.1", port))
    with simulated(
        folder / "home", BANDS, lambda rig: rig.replace(hosts=HOSTS), serving, time_scale=0.3
    ) as rig:
        (folder / "rig.json").write_text(rig.rig.model_dump_json())
        elsewhere = {
            "BANDLOOM_HOME": str(folder / "another-machine"),
            "BANDLOOM_ADDRESS": f"127.0.0.1:{port}",
            "BANDLOOM_KEY": str(folder / "host.key"),
            "PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")]),
        }

        def restart_host():
            rig.stop_host()
            command = command_line("host", folder / "rig.json", "second")
            host = subprocess.Popen(command, env={**os.environ, **elsewhere}, stderr=subprocess.PIPE)
            rig.stop_host = lambda: (host.kill(), host.communicate())
            assert b"ready" in host.stderr.readline()

        rig.model, rig.restart_host, rig.stop_host = folder / "model", restart_host, lambda: None
        restart_host()
        yield rig
        rig.stop_host()


@pytest.mark.parametrize("restarting", [False, True])
def test_a_split_chain_gives_the_stored_scans_map(rig, restarting):
    name = rig.client.load_model(rig.model).name
    job = rig.client.start_scan(bands=BANDS, model=name)
    if restarting:
        until(lambda: rig.client.job(job).frames_stored >= 5)
        rig.restart_host()
    job = rig.client.wait(job)
    assert (job.state, job.error) == ("complete", None)
    expected = classify(open_cube(job.path), load_model(rig.model))
    np.testing.assert_array_equal(rig.client.map(job).probabilities, expected.probabilities)
    (means,) = (finding.value for finding in rig.client.findings(job) if finding.name == "means")
    assert len(means) == 19 and 0 < min(means) < max(means) < 1


def test_a_failing_stage_is_reported_and_costs_no_frame(rig):
    job = rig.client.wait(rig.client.start_scan(bands="900"))
    assert (job.state, job.frames_stored) == ("complete", 1) and "a fault of my own" in job.error
    assert rig.client.scan(bands="500").error is None


def test_a_stage_is_found_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "packaged_stages.py").write_text(OWN_STAGE)
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    (tmp_path / "lab-1.dist-info/entry_points.txt").write_text(
        "[bandloom.stages]\nmeans = packaged_stages:Means\n"
    )
    with pytest.raises(InputError, match="no stage 'means'"):
        stage_class("means")
    monkeypatch.syspath_prepend(tmp_path)
    assert stage_class("means").topic == "means"
