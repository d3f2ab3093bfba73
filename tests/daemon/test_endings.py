"""However a process is ended or suspended, the light closes, by the bench's log."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from bandloom.client import Client
from bandloom.daemon import failsafe
from bandloom.drivers.registry import connect
from bandloom.protocols.commands import Abort, StartScan
from bandloom.protocols.errors import BandloomError, BusyError
from bandloom.simulators.bench import Bench, BenchConfig
from bandloom.store.scan import StoredScan
from tests.endings import BANDS, TOLD, end, idle, lit_scan, suspend
from tests.rigs import SMALL, command_line, truth_of, until
from tests.support.served import OWN_TERMINAL, behind_launcher, is_alive, served

# Sooner than any time-out would close it. The `endings` benchmark holds it to half a second.
LIMIT_S = 1.5


@pytest.fixture(scope="module")
def rigs():
    with (
        served(BANDS, shape=SMALL, time_scale=1) as lctf,
        served(None, rig="pushbroom", shape=(251, 48), time_scale=1) as pushbroom,
    ):
        yield {"lctf": lctf, "pushbroom": pushbroom}


@contextmanager
def closing_in_time(bench):
    since = time.perf_counter()
    yield
    until(lambda: not bench.open_shutters(), 5)
    assert 0 < bench.light_log()[-1].time - since < LIMIT_S


@contextmanager
def command(*arguments, home=None):
    environment = {**psutil.Process().environ(), **({"BANDLOOM_HOME": str(home.root)} if home else {})}
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with psutil.Popen(command_line(*arguments), env=environment, **quiet, **OWN_TERMINAL) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def all_leave(family):
    until(lambda: not any(map(is_alive, family)), 20)


@pytest.mark.parametrize(
    ("rig", "how"), [("pushbroom", "close"), *(("lctf", how) for how in (*TOLD, "kill"))]
)
def test_the_end_of_the_terminal_closes_the_light_and_leaves_no_process(rigs, rig, how):
    daemon = rigs[rig]
    job, family = lit_scan(daemon), daemon.processes()
    with closing_in_time(daemon.bench):
        end(family["supervisor"], how)
    all_leave(family.values())
    daemon.stop()
    assert StoredScan(job.path).journal.ending.state == "aborted"


@pytest.mark.parametrize("rig", ["lctf", "pushbroom"])
def test_a_scan_holds_while_the_supervisor_is_suspended_and_stores_no_cut_frame(rigs, rig):
    daemon, bench = rigs[rig], rigs[rig].bench
    job, supervisor = lit_scan(daemon), daemon.processes()["supervisor"]
    try:
        with closing_in_time(bench):
            suspend(supervisor)
        time.sleep(0.5)
        exposed = len(bench.exposures())
        time.sleep(0.5)
        assert len(bench.exposures()) == exposed and not bench.open_shutters()
    finally:
        supervisor.resume()
    job = daemon.client.wait(job)
    assert (job.state, job.error) == ("complete", None)
    frames = list(StoredScan(job.path).cube().frames())
    for frame, truth in zip(frames, truth_of(bench, frames), strict=True):
        assert truth.settled and truth.shone[frame.header.lamp]
        assert truth.position_um == pytest.approx(frame.header.position_um, abs=0.6)


def test_after_a_long_suspension_a_scan_waits_to_be_resumed(rigs):
    daemon = rigs["lctf"]
    job, supervisor = lit_scan(daemon), daemon.processes()["supervisor"]
    suspend(supervisor)
    try:
        until(lambda: StoredScan(job.path).journal.ending)
    finally:
        supervisor.resume()
    assert "was suspended" in daemon.client.wait(job).error
    assert daemon.client.wait(daemon.client.resume(job)).state == "complete"


@pytest.mark.parametrize("how", ["suspend", "terminate", "kill"])
def test_the_supervisor_closes_the_light_for_acquisition(rigs, how):
    daemon = rigs["lctf"]
    job, acquisition = lit_scan(daemon), daemon.processes()["acquisition"]
    with closing_in_time(daemon.bench):
        getattr(acquisition, how)()
    assert daemon.client.wait(job).state in ("aborted", "failed")
    all_leave([acquisition])


def test_the_light_is_closed_though_a_dead_owners_port_is_freed_late():
    with Bench(BenchConfig(shape=SMALL, time_scale=0)) as bench, ThreadPoolExecutor() as pool:
        rig = bench.rig()
        with closing(connect("shutters", rig.controllers["shutters"])) as owner:
            owner.set_shutter("A", True)
            assert not failsafe.close_light(rig, 0)
            closed = pool.submit(failsafe.close_light, rig, 60)
            time.sleep(0.1)
            assert bench.open_shutters()
        assert closed.result() and not bench.open_shutters()


@pytest.mark.parametrize("victim", ["acquisition", "supervisor"])
def test_a_moving_stage_is_stopped(rigs, victim):
    daemon = idle(rigs["pushbroom"])
    ((name, spec),), family = daemon.bench.rig().stages.items(), daemon.processes()
    near, far = spec.limits_um
    daemon.client.set_device(name, "position_um", float(near))
    daemon.bench.set_time_scale(20)
    try:
        with command("device", name, "position_um", far, home=daemon.home):
            until(lambda: is_busy(daemon))
            time.sleep(0.3)
            family[victim].kill()
            all_leave([family[victim]])
            if victim == "acquisition":
                until(lambda: daemon.client.status().state == "fault")
                until(lambda: not is_busy(daemon))
        daemon.stop()
        all_leave(family.values())
        with closing(connect(name, spec)) as stage:
            stopped_at = stage.position_um()
            time.sleep(0.2)
            assert near < stopped_at == stage.position_um() < far
    finally:
        daemon.bench.set_time_scale(1)


def is_busy(daemon):
    try:
        daemon.client.set_device("nothing", "at all")
    except BandloomError as refusal:
        return isinstance(refusal, BusyError)


@pytest.mark.parametrize("how", ["time", "request"])
def test_the_end_of_live_view_does_not_wait_for_a_long_exposure(rigs, how):
    daemon = idle(rigs["lctf"])
    with ThreadPoolExecutor() as pool:
        asked = time.perf_counter()
        pool.submit(daemon.client.live, 550, seconds=2 if how == "time" else 60, exposure_ms=4000)
        until(daemon.bench.open_shutters)
        if how == "time":
            time.sleep(max(asked + 2 - time.perf_counter(), 0))
        else:
            pool.submit(daemon.client.stop_live)
        due = asked + 2 if how == "time" else time.perf_counter()
        assert daemon.seconds_until_closed(due) < LIMIT_S


@pytest.mark.parametrize("how", ["ctrl-c", "close"])
def test_ending_a_command_during_the_opening_checks_aborts_its_scan_in_the_dark(rigs, how):
    daemon = idle(rigs["lctf"])
    moves = len(daemon.bench.light_log())
    daemon.bench.set_time_scale(10)
    try:
        with command("scan", "--bands", BANDS, home=daemon.home) as process:
            job = until(lambda: (job := daemon.client.status().job) and job.state == "preparing" and job)
            end(process, how)
            assert b"Traceback" not in process.communicate(timeout=30)[0]
        assert "aborted" in daemon.client.wait(job).error
    finally:
        daemon.bench.set_time_scale(1)
    assert not any(move.is_open for move in daemon.bench.light_log()[moves:])


def test_an_interrupted_client_aborts_its_own_job_and_no_other(rigs):
    def interrupt(job):
        raise KeyboardInterrupt

    daemon = rigs["lctf"]
    job = lit_scan(daemon)
    with Client(daemon.home.root) as other:
        with pytest.raises(KeyboardInterrupt):
            other.wait(job, interrupt)
        assert other.call(Abort(request="overtaken")).light == "open"
        with pytest.raises(KeyboardInterrupt):
            daemon.client.wait(job, interrupt)
        assert daemon.client.wait(job).state == "aborted"
        with pytest.raises(BandloomError, match="aborted"):
            other.connection.exchange(StartScan.parse({"bands": BANDS}, "scan"), request_id="overtaken")


@pytest.mark.parametrize("helper", ["host", "http"])
def test_a_frozen_helper_is_replaced(rigs, helper):
    daemon = idle(rigs["lctf"])
    frozen = daemon.processes()[helper]
    frozen.suspend()
    job = daemon.client.wait(daemon.client.start_scan(bands="500,510"), timeout=60)
    assert (job.state, job.error) == ("complete", None) and job.quality
    until(lambda: daemon.processes().get(helper, frozen).pid != frozen.pid)
    all_leave([frozen])


@pytest.mark.parametrize("how", ["close", "kill", "suspend"])
def test_a_check_never_leaves_the_light_open(tmp_path, how):
    with Bench(BenchConfig(shape=SMALL, time_scale=1)) as bench:
        (tmp_path / "rig.json").write_text(bench.rig().model_dump_json())
        with command("check", tmp_path / "rig.json", "--only=linearity", "--yes") as process:
            until(bench.open_shutters)
            family = [behind_launcher(process), *process.children(recursive=True)]
            until(bench.open_shutters)
            with closing_in_time(bench):
                suspend(family[0]) if how == "suspend" else end(family[0], how)
            all_leave(family)
