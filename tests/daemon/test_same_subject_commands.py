"""What clients see when the subject has changed, and of a scan's counts and order."""

import pytest

from bandloom.protocols.errors import SubjectError
from bandloom.protocols.scan import FramePlace
from tests.rigs import BANDS, bandloom, plan, simulated, truth_of, until

SHORT = "500:520:10"
FIRST = [FramePlace(acquisition="reflectance", index=0)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with simulated(tmp_path_factory.mktemp("home"), shape=(96, 128), time_scale=0.3) as rig:
        yield rig


@pytest.fixture
def rig(served, monkeypatch):
    monkeypatch.setenv("BANDLOOM_HOME", str(served.daemon.home.root))
    served.bench.set_subject(11)
    yield served
    served.client.dequeue(None)


def test_a_paused_or_stopped_scan_waits_for_its_own_subject(rig):
    client = rig.client
    job = client.start_scan(bands=BANDS)
    until(lambda: client.job(job).frames_stored)
    client.pause()
    until(lambda: client.status().light == "closed")
    rig.bench.set_subject(12)
    with pytest.raises(SubjectError, match=job.id):
        client.resume()
    assert client.job(job).state == "paused" and not rig.bench.open_shutters()
    client.abort()
    stopped = until(lambda: (now := client.job(job)).finished and now.quality and now)
    with pytest.raises(SubjectError):
        client.resume()
    for now in (client.job(job), client.status().job):
        assert (now.state, now.quality, now.frames_total) == ("aborted", stopped.quality, 46)
        assert 0 < now.frames_stored == stopped.frames_stored
    rig.bench.set_subject(11)
    client.resume()
    client.pause()
    client.resume()
    truths = truth_of(rig.bench, list(client.frames(job)))
    assert [round(each.wavelength_nm) for each in truths] == list(range(450, 901, 10))
    assert client.wait(job).quality.verdict == "good"


def test_a_retake_of_another_subject_changes_nothing_and_counts_stay_true(rig):
    job = rig.client.scan(bands=SHORT)
    rig.bench.set_subject(12)
    refused = rig.client.wait(rig.client.retake(job, FIRST))
    assert "not the subject" in refused.error
    assert (refused.state, refused.quality, refused.frames_written) == ("complete", job.quality, 3)
    assert "not the subject" in bandloom("retake", "--index", 0, "--same-subject", status=1)
    rig.bench.set_subject(11)
    done = rig.client.wait(rig.client.retake(job, FIRST))
    assert (done.error, done.frames_stored, done.frames_total, done.frames_written) == (None, 3, 3, 4)
    assert [frame.header.number for frame in rig.client.frames(job)] == [0, 1, 2, 3]


def test_a_repeat_waits_for_its_subject_and_is_listed_by_its_start(rig):
    client = rig.client
    first, second = client.enqueue(bands=SHORT, repeats=2, interval_s=3600, subject="A").jobs
    client.wait(first)
    rig.bench.set_subject(12)
    other = client.scan(bands=SHORT, subject="B")
    assert other.id in until(lambda: client.queue().held)
    with pytest.raises(SubjectError, match=first.id):
        client.resume()
    assert client.job(second).state == "queued"
    rig.bench.set_subject(11)
    assert client.wait(client.resume()).id == second.id
    listed = client.scans(count=3)
    assert [job.id for job in listed] == [second.id, other.id, first.id]
    assert listed[0].started > listed[1].started
    assert client.wait(client.retake(None, FIRST)).id == second.id


def test_featureless_repeats_go_on_by_the_operators_word(rig):
    wheels = {"excitation": "455", "emission": "490lp"}
    dark = plan("700,710", mode="fluorescence", lamp="xenon", wheels=wheels, exposure_ms=0.1)
    *_, last = rig.client.enqueue(dark, repeats=3).jobs
    assert "same_subject=True" in until(lambda: rig.client.queue().held)
    rig.client.resume(same_subject=True)
    assert all(header.vouched for header in rig.client.describe(rig.client.wait(last, timeout=60)).frames)
