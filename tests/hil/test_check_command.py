"""`bandloom check`, as users run it. Simulated devices on ports stand in for real ones."""

import json
import os
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from bandloom.daemon.acquisition.safety.lamps import LampBook
from bandloom.daemon.supervisor.service import lock_home
from bandloom.hil.mixing import RigChoice
from bandloom.protocols.errors import InputError
from bandloom.protocols.home import Home
from bandloom.simulators.bench import Bench, BenchConfig
from tests.rigs import SMALL, bandloom, command_line, until


@pytest.fixture(scope="module")
def bench():
    with Bench(BenchConfig(shape=SMALL, time_scale=0)) as running:
        yield running


@pytest.fixture
def rig_file(bench, tmp_path):
    (path := tmp_path / "rig.json").write_text(bench.rig().model_dump_json())
    yield path
    bench.clear_faults()


def check(*arguments, stdin=subprocess.DEVNULL):
    return subprocess.run(command_line("check", *arguments), stdin=stdin, capture_output=True, text=True)


def test_a_failure_shows_in_the_status_and_in_each_report(bench, rig_file, tmp_path):
    bench.inject("stale_settings")
    report, junit = tmp_path / "report.txt", tmp_path / "junit.xml"
    only = "--only=stale-frames", "--only=tunes"
    done = check(rig_file, *only, "--yes", "--json", "--report", report, "--junit", junit)
    told = json.loads(done.stdout)
    assert (done.returncode, told["passed"], told["failed"], len(told["checks"])) == (1, 1, 1, 2)
    assert "[cameras.camera]\ndiscard_after_change = 2" in report.read_text()
    failed = ElementTree.parse(junit).findall("testsuite/testcase[failure]")
    assert [(case.get("classname"), case.get("name")) for case in failed] == [("camera", "stale-frames")]


def test_with_nobody_to_ask_moves_are_skipped_and_the_rig_is_not_proven(bench, rig_file):
    moves = bench.light_log()
    told = json.loads((done := check(rig_file, "--only=shutters", "--json")).stdout)
    assert (told["passed"], told["failed"], told["skipped"]) == (2, 0, 2)
    assert (told["proven"], done.returncode) == (False, 1)
    assert bench.light_log() == moves


@pytest.mark.skipif(os.name != "posix", reason="It needs a pseudo-terminal.")
def test_at_a_terminal_each_answer_counts(rig_file):
    typed, terminal = os.openpty()
    with os.fdopen(typed, "wb", buffering=0) as keyboard, os.fdopen(terminal, "rb") as stdin:
        keyboard.write(b"n\ny\n")
        done = check(rig_file, "--only=shutters:shutters", "--only=tunes", "--json", stdin=stdin)
    assert "May the check tune filter 'lctf'?" in done.stderr
    assert [each["outcome"] for each in json.loads(done.stdout)["checks"]] == ["skipped", "passed"]


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send it.")
def test_termination_closes_the_light(bench, rig_file):
    bench.inject("hung_camera", after=5)
    rig_file.write_text(rig_file.read_text().replace('"timeout_s":10.0', '"timeout_s":2'))
    command = command_line("check", rig_file, "--only=linearity", "--yes")
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        until(bench.open_shutters)
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode
    assert not bench.open_shutters()


def test_it_refuses_while_a_daemon_has_the_rig(rig_file):
    with lock_home(Home.find()):
        assert "A daemon is running" in bandloom("check", rig_file, status=1)


def test_a_mixed_rig_keeps_only_its_real_lamps_history(rig_file, private_home):
    LampBook(private_home).note("xenon", out_at=123.0, hours=7.0)
    with RigChoice.of(rig_file, BenchConfig(shape=SMALL), ["infrared=xenon"]).ready() as ready:
        assert (ready.rig.lamps["infrared"].driver, ready.rig.lamps["infrared"].shutter) == ("oriel", "B")
        assert LampBook(ready.home.root)["infrared"].out_at == 123
        LampBook(ready.home.root).note("infrared", out_at=456.0)
    kept = LampBook(private_home)
    assert (kept["xenon"].out_at, kept["xenon"].hours, kept["infrared"].lit_at) == (456, 7, None)


@pytest.mark.parametrize(
    ("real", "told"), [([], "name the devices"), (["lcft"], "no device 'lcft'"), (["lctf=xenon"], "kind")]
)
def test_a_wrong_mix_is_refused(bench, rig_file, real, told):
    with pytest.raises(InputError, match=told):
        RigChoice.of(rig_file, BenchConfig(), real).mix(bench.rig())
