"""The suites, on benches that are sound and on benches made faulty. Timing needs real time, so the
benches that have it, which mostly wait, run beside the other tests and are judged last."""

import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pytest

from bandloom.daemon.acquisition.safety.lamps import LampBook
from bandloom.hil.conformance.report import Report
from bandloom.hil.conformance.session import Session
from bandloom.hil.conformance.suite import cases
from bandloom.hil.mixing import RigChoice
from bandloom.simulators.bench import BenchConfig
from bandloom.simulators.firmware.base import TextFirmware
from bandloom.simulators.firmware.zaber import Zaber
from bandloom.simulators.ports import SocketPort
from tests.rigs import SMALL
from tests.simulators.connected import Connected
from tests.test_docs import BLOCK


def bench(**config):
    return RigChoice(sim=BenchConfig(**{"shape": SMALL, "time_scale": 0, **config})).ready()


def run(ready, *only, ask=lambda question: pytest.fail(question)):
    with Session(ready, ask) as session:
        return {str(case): case.run(session) for case in cases(ready.rig, only)}


def having(outcome, results):
    return {name for name, result in results.items() if result.outcome == outcome}


def changed(ready, section, name, **fields):
    specs = getattr(ready.rig, section)
    return replace(ready, rig=ready.rig.replace(**{section: {**specs, name: specs[name].replace(**fields)}}))


def as_real(ready):
    return replace(ready, real={case.device: case.device for case in cases(ready.rig)})


@pytest.fixture(scope="module", autouse=True)
def timed():
    def sound(rig, **config):
        with bench(rig=rig, time_scale=1, readout_ms=10, settle_ms=10, **config) as ready:
            return run(ready), ready.bench.open_shutters(), ready.bench.exposures()

    def faulty(kind, amount, *only, **config):
        with bench(time_scale=1, **config) as ready:
            ready.bench.inject(kind, amount=amount)
            found = run(ready, *only)
            lines = tomllib.loads(Report(ready, list(found.values())).rig_lines())
            for section, tables in lines.items():
                for name, fields in tables.items():
                    ready = changed(ready, section, name, **fields)
            return found, run(ready, *only), lines

    def unstoppable():
        class Deaf(Zaber):
            def _obey(self, words, to_axis):
                return super()._obey([] if words == ["stop"] else words, to_axis)

        with bench(rig="pushbroom") as ready, SocketPort(Deaf(travel_um=4000, homed=True)) as port:
            deaf = changed(ready, "stages", "relay", port=port.url, limits_um=(100, 3000))
            return run(deaf, "stops")["relay:stops"]

    jobs = {
        "unstoppable": unstoppable,
        "slow": lambda: faulty("slow_filter", 3, "settling", readout_ms=2, settle_ms=25),
        "late": lambda: faulty("late_exposure", 20, "overlap-margin", "readout", rig="widefield",
                               early_snap=True, readout_ms=40),
        "lctf": lambda: sound("lctf"),
        "dual-lctf": lambda: sound("dual-lctf", triggered=True),
        "pushbroom": lambda: sound("pushbroom", stage="optosigma"),
        "widefield": lambda: sound("widefield"),
        "wheel": lambda: sound("wheel"),
        "led": lambda: sound("led"),
    }  # fmt: skip
    with ThreadPoolExecutor(len(jobs)) as pool:
        yield {name: pool.submit(job) for name, job in jobs.items()}


@pytest.fixture(scope="module")
def shared():
    with bench(rig="pushbroom", clip_fraction=0.6) as ready:
        yield ready


@pytest.fixture
def ready(shared):
    yield shared
    shared.bench.clear_faults()
    assert not shared.bench.open_shutters()


@pytest.mark.parametrize(
    ("fault", "details", "case", "told"),
    [
        ("nonlinear_camera", {}, "camera:linearity", {"nonlinearity": pytest.approx(0.07, abs=0.02)}),
        ("stale_settings", {"amount": 3}, "camera:stale-frames", {"stale_frames": 3}),
        ("repeated_frame", {"after": 2}, "camera:frames", "previous frame"),
        ("failed_cooler", {}, "camera:cooling", "cooler"),
        ("stuck_shutter", {"amount": 0}, "xenon:shines", "no light"),
        ("stuck_shutter", {"amount": 1}, "xenon:shines", "stuck open"),
        ("lamp_failure", {"device": "line"}, "line:shines", "no light"),
        ("lost_steps", {}, "relay:moves", "stopped at"),
    ],
)
def test_a_faulty_device_fails(ready, monkeypatch, fault, details, case, told):
    monkeypatch.setattr("bandloom.hil.conformance.cameras.COOLING_PATIENCE_S", 0.1)
    assert run(ready, case)[case].outcome == "passed"
    ready.bench.inject(fault, **details)
    result = run(ready, case)[case]
    assert result.outcome == "failed"
    assert told in result.message if isinstance(told, str) else result.figures == told


def test_clipping_below_the_stated_level_fails(ready):
    result = run(changed(ready, "cameras", "camera", saturation=None), "clipping")["camera:clipping"]
    assert (result.outcome, result.figures) == ("failed", {"clips_at": round(0.6 * 65535)})
    assert 0.58 * 65535 < result.settings["saturation"] <= 0.6 * 65535


def test_a_camera_that_hangs_in_the_light_fails_and_the_light_is_closed(ready):
    ready.bench.inject("hung_camera", after=5)
    results = run(changed(ready, "cameras", "camera", timeout_s=1.5), "stale-frames", "linearity")
    assert "hung" in results["camera:stale-frames"].message
    assert [each.outcome for each in results.values()] == ["failed", "skipped"]
    assert [move.is_open for move in ready.bench.light_log()[-2:]] == [True, False]


def test_without_consent_nothing_moves_and_nothing_passes_in_its_place(ready):
    with Connected(ready.bench) as devices:
        devices["xenon"].switch(False)
        place = devices.move(300)
    moves, questions = ready.bench.light_log(), []
    results = run(as_real(ready), ask=lambda question: questions.append(question))
    assert {results[name].name for name in having("passed", results)} == {
        *("connects", "line", "frames", "cooling", "readout")
    }
    assert not having("failed", results)
    assert len(questions) == len(set(questions)) == 5
    assert ready.bench.light_log() == moves
    with Connected(ready.bench) as devices:
        assert (devices["xenon"].is_on(), devices["relay"].position_um()) == (False, place)

    locked_out = run(as_real(ready), "burns", ask=lambda question: True)["xenon:burns"]
    assert (locked_out.outcome, "too hot" in locked_out.message) == ("skipped", True)
    LampBook(ready.home.root).note("xenon", out_at=time.time() - 3600)
    assert "ignited" in run(as_real(ready), "burns", ask=lambda question: True)["xenon:burns"].message


def test_a_check_that_cannot_apply_neither_proves_a_rig_nor_stands_in_the_way(ready):
    mixed = replace(ready, real={"camera": "camera"})
    for only, proven in ((["linearity"], False), (["linearity", "camera:connects"], True)):
        report = Report(mixed, list(run(mixed, *only).values()))
        assert (report.counts["skipped"], report.proven, "NOT proven" in report.as_text()) == (
            1,
            proven,
            not proven,
        )


def test_the_manuals_driver_passes_and_fails_with_its_filter(monkeypatch):
    class Simple(TextFirmware):
        nm, obeys = b"500.00", True

        def _run(self, text):
            yield 0
            if text != "W?" and self.obeys:
                self.nm = text[1:].encode()
            self.line.send(self.nm + b"\r" if text == "W?" else b"OK\r")

    manual = (Path(__file__).parents[2] / "docs/devices.md").read_text("utf-8")
    monkeypatch.setitem(sys.modules, "mine", module := ModuleType("mine"))
    exec(next(code for _, code in BLOCK.findall(manual) if "class MyFilter" in code), vars(module))
    with bench() as ready, SocketPort(firmware := Simple(), time_scale=0) as port:
        mine = changed(ready, "filters", "lctf", driver="mine:MyFilter", port=port.url)
        assert len(having("passed", run(mine, "lctf:connects", "lctf:line", "tunes"))) == 3
        firmware.obeys = False
        assert having("failed", run(mine, "tunes", "settling")) == {"lctf:tunes", "lctf:settling"}


def test_a_line_that_is_recorded_is_timed_too(ready, tmp_path):
    recorded = changed(ready, "stages", "relay", record=str(tmp_path / "relay.jsonl"))
    assert run(recorded, "relay:line")["relay:line"].outcome == "passed"


def test_a_stage_that_ignores_a_stop_fails(timed):
    assert "ignores a stop" in timed["unstoppable"].result().message
    assert "mid-move" in timed["pushbroom"].result()[0]["relay:stops"].message


def test_faults_of_supply_trigger_and_controller_fail():
    with bench(triggered=True) as ready:
        ready.bench.inject("lost_pulse", count=50)
        ready.bench.inject("lamp_failure", "xenon")
        results = run(ready, "trigger", "burns", "linearity")
        assert having("failed", results) == {"lctf:trigger", "xenon:burns"}
        assert having("passed", results) == {"camera:linearity"}
        wrong = changed(ready, "lamps", "infrared", shutter="C")
        assert having("failed", run(wrong, "shutters")) == {"shutters:shutters"}
        ready.bench.inject("unplug", "shutters", amount=30)
        results = run(ready, "shutters")
        assert [each.outcome for each in results.values()] == ["failed", *["skipped"] * 3]


def test_a_slow_line_and_an_adapters_latency_are_pointed_out():
    with bench(time_scale=1, baud=9600, latency_ms=16) as ready:
        result = run(ready, "lctf:line")["lctf:line"]
    assert result.outcome == "passed"
    assert "9600 baud" in result.advice[0]
    assert "USB adapter" in result.advice[1]


LED = pytest.param("led", marks=pytest.mark.xfail(reason="overlap-margin can fail a sound LED rig"))


@pytest.mark.parametrize("rig", ["lctf", "dual-lctf", "pushbroom", "widefield", "wheel", LED])
def test_a_sound_rig_passes_without_em_gain_and_is_left_dark(timed, rig):
    results, open_shutters, exposures = timed[rig].result()
    assert len(results) > (10 if rig == "wheel" else 15)
    assert {name: each.message for name, each in results.items() if each.outcome != "passed"} == {}
    assert not open_shutters
    assert {each.em_gain for each in exposures} == {1}
    assert {each.target for each in exposures if each.lamps} == {"white"}


def test_a_slow_filter_fails_until_the_measured_line_is_pasted(timed):
    found, again, lines = timed["slow"].result()
    assert having("failed", found) == having("passed", again) == {"lctf:settling"}
    assert found["lctf:settling"].figures == pytest.approx({"up_ms": 70, "down_ms": 70}, abs=15)
    assert lines["filters"]["lctf"]["settle_ms"] >= 75


def test_a_late_exposure_fails_until_the_measured_margin_is_pasted(timed):
    found, again, lines = timed["late"].result()
    assert having("failed", found) == {"camera:overlap-margin"}
    assert not having("failed", again)
    assert found["camera:overlap-margin"].figures["exposing_after_snap_ms"] == pytest.approx(20, abs=5)
    assert lines["cameras"]["camera"]["overlap_margin_ms"] >= 20
    assert found["camera:readout"].figures == {"readout_ms": pytest.approx(60, abs=15), "early_snap": True}


def test_a_wheel_s_bands_are_proved_by_their_light():
    with bench(rig="wheel") as ready:
        assert len(having("passed", run(ready, "frames", "wheels", "bands"))) == 3
