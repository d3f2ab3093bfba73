"""The pytest plugin, found through its entry point by a pytest of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.rigs import command_line

EXAMPLE = Path(__file__).parents[2] / "examples" / "mixed_rig"
MIXED = "--bandloom-sim=lctf", "--bandloom-rig=rig.toml", "--bandloom-real=lctf"


def outcomes(folder, *options):
    """`passed`, or the reason why not, by test."""
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", "--bandloom-size=96x72", *options]
    # Other packages' plugins load numpy.
    alone = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p bandloom"}
    subprocess.run(command, cwd=folder, env=alone, capture_output=True, check=False)
    return {
        case.get("name"): next(
            (f"{part.tag}: {part.get('message')}" for part in case if part.tag != "properties"), "passed"
        )
        for case in ElementTree.parse(folder / "out.xml").iter("testcase")
    }


@pytest.fixture
def example(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    with subprocess.Popen(command_line("sim", "varispec"), stdout=subprocess.PIPE, text=True) as device:
        try:
            port = device.stdout.readline().strip()
            (folder / "rig.toml").write_text((EXAMPLE / "rig.toml").read_text().replace("COM3", port))
            yield folder
        finally:
            device.terminate()


def test_the_mixed_example_moves_its_real_filter_only_when_allowed(example):
    chosen = "-k", "not conforms or lctf or linearity"
    found = outcomes(example, *MIXED, *chosen, "--bandloom-move")
    skipped = {name for name, outcome in found.items() if outcome != "passed"}
    assert skipped == {"test_it_conforms[lctf:settling]", "test_it_conforms[camera:linearity]"}, found
    assert all("real (lctf) and simulated" in found[name] for name in skipped)
    assert len(found) == 7

    found = outcomes(example, *MIXED, *chosen)
    passed = {name for name, outcome in found.items() if outcome == "passed"}
    assert passed == {"test_it_conforms[lctf:connects]", "test_it_conforms[lctf:line]"}
    assert "--bandloom-move" in found["test_the_daemon_tunes_it"]


def test_the_bench_its_daemon_and_a_failing_check(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        """
import sys

def test_nothing_heavy_is_loaded_before_a_fixture_is_used():
    assert "bandloom.hil.plugin" in sys.modules and not LOADED

LOADED = {"numpy", "pydantic", "zmq"} & set(sys.modules)

def test_leaves_the_light_open(bandloom_device, bandloom_bench):
    bandloom_device("shutters").set_shutter("A", True)
    assert bandloom_bench.open_shutters() == {"A"}

def test_finds_it_closed(bandloom_bench):
    assert [move.is_open for move in bandloom_bench.light_log()] == [True, False]

def test_leaves_a_failed_lamp(bandloom_bench):
    bandloom_bench.inject("lamp_failure", "xenon")

def test_finds_it_burning(bandloom_device):
    assert bandloom_device("xenon").is_on()

def test_faulty(bandloom_check, bandloom_bench):
    bandloom_bench.inject("dropped_frame")
    bandloom_check()

def test_scans(bandloom_client, bandloom_bench, bandloom_rig):
    plan = bandloom_rig.plan.replace(acquisitions=bandloom_rig.plan.acquisitions[:1])
    assert bandloom_client.wait(bandloom_client.start_scan(plan)).state == "complete"
    assert bandloom_bench.exposures()[-1].target == "subject"
"""
    )
    found = outcomes(tmp_path, "--bandloom-sim=widefield", "-k", "not faulty or camera:frames")
    assert found.pop("test_faulty[camera:frames]").startswith("failure")
    assert list(found.values()) == ["passed"] * 6, found
