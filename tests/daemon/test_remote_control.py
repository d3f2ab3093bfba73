"""All that can be done at the bench, done through the client."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bandloom.daemon.supervisor.handlers.table import HANDLERS
from bandloom.daemon.supervisor.service import Daemon
from bandloom.pipeline.runner import registered_frames
from bandloom.protocols.commands import COMMANDS
from bandloom.protocols.errors import BandloomError, BusyError, DamagedError, InputError, NoDaemonError
from bandloom.protocols.frames import FrameHeader
from bandloom.protocols.scan import FramePlace
from bandloom.store.cubes import open_cube
from bandloom.store.scan import StoredScan
from tests.rigs import BANDS, simulated, truth_of, until

SHORT = "500:520:10"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with simulated(tmp_path_factory.mktemp("home"), shape=(130, 174), time_scale=0.2) as rig:
        yield rig


def paused_scan(rig):
    job = rig.client.start_scan(bands=BANDS)
    until(lambda: rig.client.job(job).frames_stored)
    assert rig.client.pause().state == "paused"
    until(lambda: rig.client.status().light == "closed")
    return job


def test_every_command_has_a_handler():
    assert set(HANDLERS) == set(COMMANDS.values())


def test_pause_closes_the_light_keeps_others_off_the_hardware_and_resume_goes_on(rig):
    job = paused_scan(rig)
    assert not rig.bench.open_shutters()
    for command in (
        rig.client.snap,
        rig.client.live,
        lambda: rig.client.set_device("lctf", "wavelength_nm", 500),
    ):
        with pytest.raises(BusyError, match=job.id):
            command()
    rig.client.resume()
    frames = list(rig.client.frames(job))
    assert [round(each.wavelength_nm) for each in truth_of(rig.bench, frames)] == list(range(450, 901, 10))
    assert rig.client.wait(job).state == "complete"


def test_an_aborted_scan_is_finished_only_when_asked(rig):
    job = paused_scan(rig)
    rig.client.abort()
    aborted = rig.client.wait(job)
    assert aborted.state == "aborted" and not StoredScan(job.path).complete
    done = rig.client.wait(rig.client.resume())
    assert (done.id, done.state, done.frames_stored, done.quality.missing_frames) == (
        job.id,
        "complete",
        46,
        0,
    )
    assert done.frames_exposed > aborted.frames_exposed and StoredScan(job.path).complete
    with pytest.raises(InputError, match="is complete"):
        rig.client.resume(job)


def test_a_retake_mends_a_damaged_frame(rig):
    job = rig.client.scan(bands=SHORT)
    with pytest.raises(InputError, match="name the frames"):
        rig.client.retake(job)
    StoredScan(job.path).array("reflectance").file(1).write_bytes(b"damage")
    with pytest.raises(DamagedError, match="frame 1"):
        rig.client.spectrum(job, 5, 5)
    done = rig.client.wait(rig.client.retake(job, [FramePlace(acquisition="reflectance", index=1)]))
    assert (done.state, done.error, done.frames_written, done.quality.missing_frames) == (
        "complete",
        None,
        4,
        0,
    )
    assert [(each.header.number, each.header.supersedes) for each in open_cube(job.path).frames()] == [
        (0, None),
        (3, 1),
        (2, None),
    ]


def test_a_spectrum_follows_the_moving_spot(rig):
    job = rig.client.scan(bands=BANDS)
    spectrum = rig.client.spectrum(job, 40, 30, radius=3)
    expected = [frame.pixels[27:34, 37:44].mean() for frame in registered_frames(open_cube(job.path))]
    assert spectrum.registered and spectrum.wavelengths_nm == tuple(range(450, 901, 10))
    np.testing.assert_allclose(spectrum.values, expected, rtol=1e-5)
    assert rig.client.spectrum(job, 40, 30, radius=3) == spectrum
    assert {"quality", "motion"} <= {finding.name for finding in rig.client.findings(job)}
    assert rig.client.scans(count=1)[0].id == job.id


def test_snap_and_live_view_store_nothing_and_give_way_to_a_scan(rig):
    scans = len(rig.client.scans(count=1000))
    frame = rig.client.snap(612.5, exposure_ms=4)
    (truth,) = truth_of(rig.bench, [frame])
    assert (truth.wavelength_nm, truth.exposure_ms) == (612.5, 4) and not rig.bench.open_shutters()
    with rig.client.subscribe("preview") as previews:
        assert rig.client.live(555).state == "live"
        assert previews.receive(60).frame().header.wavelength_nm == 555
    assert len(rig.client.scans(count=1000)) == scans
    rig.client.scan(bands=SHORT)
    rig.client.live(555, seconds=0.1)
    until(lambda: rig.client.status().state == "idle")
    assert not rig.bench.open_shutters()


def test_repeats_keep_their_interval_and_events_tell_of_each(rig):
    events = rig.client.events()
    jobs = rig.client.enqueue(bands=SHORT, repeats=3, interval_s=0.5).jobs
    assert [len(list(rig.client.frames(job))) for job in jobs] == [3, 3, 3]
    seen = []
    for event in events:
        seen.append(event)
        if event.job and event.job.id == jobs[-1].id and event.job.finished:
            break
    assert np.all(np.diff([event.number for event in seen]) == 1)
    starts = [event.time for event in seen if event.kind == "job" and event.job.state == "preparing"]
    assert len(starts) == 3 and np.diff(starts).min() > 0.45


def test_a_refused_or_aborted_scan_holds_the_queue(rig):
    bad, good = (rig.client.enqueue(bands=bands).jobs[0] for bands in ("455", SHORT))
    assert "white" in until(lambda: rig.client.queue().held)
    assert rig.client.job(bad).state == rig.client.job(good).state == "queued"
    rig.client.dequeue(bad)
    assert rig.client.wait(rig.client.resume()).id == good.id

    job = paused_scan(rig)
    (waiting,) = rig.client.enqueue(bands=SHORT).jobs
    rig.client.abort()
    rig.client.wait(job)
    assert rig.client.queue().held and rig.client.job(waiting).state == "queued"
    assert not rig.client.dequeue(None).jobs


def test_room_light_during_a_scan_fails_it_holds_the_queue_and_resume_takes_it_again(rig):
    job = paused_scan(rig)
    rig.client.enqueue(bands=SHORT)
    rig.bench.set_room_light(1)
    rig.client.resume()
    failed = rig.client.wait(job)
    rig.bench.set_room_light(0)
    stored = failed.frames_stored  # It stops at the check that follows the pause.
    assert failed.state == "failed" and 1 < stored < 46 and "during the scan" in failed.error
    assert job.id in rig.client.queue().held
    quality = until(lambda: rig.client.job(job).quality)
    assert quality.verdict == "poor" and len(quality.retake) == stored
    assert set(rig.client.spectrum(job, 20, 20).values) == {None}
    rig.client.dequeue(None)
    one = [FramePlace(acquisition="reflectance", index=1)]
    assert "still spoilt" in rig.client.wait(rig.client.retake(job, one)).error
    done = rig.client.wait(rig.client.resume(job))
    assert (done.state, done.frames_written, done.quality.missing_frames) == ("complete", 46 + stored, 0)


@pytest.mark.parametrize("how", ["start_scan", "enqueue", "live"])
def test_an_abort_cancels_a_start_that_is_still_on_its_way(rig, monkeypatch, how):
    dispatcher, moves = rig.daemon.services.dispatcher, len(rig.bench.light_log())
    claim, aborted = dispatcher._claim, threading.Event()

    def overtaken(*arguments):
        rig.client.abort()
        aborted.set()
        return claim(*arguments)

    monkeypatch.setattr(dispatcher, "_claim", overtaken)
    if how == "enqueue":
        rig.client.enqueue(bands=SHORT)
        until(lambda: aborted.is_set() and rig.client.queue().held == "It was aborted.")
        rig.client.dequeue(None)
    else:
        with pytest.raises(BandloomError, match="aborted"):
            getattr(rig.client, how)()
    assert len(rig.bench.light_log()) == moves


def test_a_scan_keeps_its_id_after_its_copy_was_continued(rig, tmp_path):
    job, first = rig.client.scan(bands=SHORT), [FramePlace(acquisition="reflectance", index=0)]
    copy = shutil.copytree(job.path, tmp_path / "copy")
    with pytest.raises(InputError, match="is complete"):
        rig.client.resume(str(copy))
    rig.client.wait(rig.client.retake(job.path, first))
    assert len(rig.client.describe(job).frames) == 4


def test_a_stalled_viewer_costs_bounded_memory_and_then_gets_fresh_frames(rig):
    header, pixels = FrameHeader(number=0, acquisition="a", index=0), np.zeros((1024, 1024), np.uint16)

    def publish(number):
        rig.daemon.services.broadcast.publish("flood", header.replace(number=number), [pixels])

    with rig.client.subscribe("flood") as stalled, rig.client.subscribe("flood") as quick:
        for viewer in (stalled, quick):
            until(lambda viewer=viewer: publish(0) or viewer.receive(0.05))
        for number in range(1, 150):
            publish(number)
            while quick.receive(60).body["number"] != number:
                pass
        backlog = 0
        while publish(999) or stalled.receive(60).body["number"] != 999:
            backlog += 1
    assert 0 < backlog < 75


def test_consumers_before_during_and_after_each_get_every_frame_once(rig):
    job = paused_scan(rig)
    stalled = rig.client.frames(job)
    first = next(stalled)
    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(lambda: list(rig.client.frames(job))) for _ in range(3)]
        rig.client.resume()
        received = [each.result() for each in running]
    stored = [frame.pixels for frame in open_cube(rig.client.wait(job).path).frames()]
    for frames in (*received, [first, *stalled], list(rig.client.frames(job))):
        assert [frame.header.number for frame in frames] == list(range(46))
        np.testing.assert_array_equal([frame.pixels for frame in frames], stored)


def test_the_queue_survives_a_restart_and_the_client_reconnects(private_home):
    with simulated(private_home, None) as rig:
        for kind in ("dark", "white"):
            rig.client.reference(kind, bands=SHORT)
        first, *others = rig.client.enqueue(bands=SHORT, repeats=3, interval_s=3600, subject="m1").jobs
        rig.client.wait(first)
        rig.daemon.__exit__()
        with pytest.raises(NoDaemonError):
            rig.client.status()
        with Daemon(rig.rig, private_home) as again:
            again.connect()
            queue = rig.client.queue()
            assert [job.id for job in queue.jobs] == [job.id for job in others] and "restarted" in queue.held
            assert rig.client.job(first).quality.verdict == "good"
            done = rig.client.wait(rig.client.resume())
            assert (done.id, done.state, done.subject) == (others[0].id, "complete", "m1")
