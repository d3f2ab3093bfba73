"""Two subjects are never mixed, and a retake never harms, on each rig."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import cv2
import numpy as np
import pytest

from bandloom.daemon.acquisition.engine.retakes import Retakes
from bandloom.daemon.acquisition.engine.run import Run
from bandloom.daemon.acquisition.engine.sequencer import Sequencer
from bandloom.daemon.messages import AcquisitionTask
from bandloom.daemon.supervisor.catalogue import ScanCatalogue
from bandloom.protocols.errors import InputError, SubjectError
from bandloom.protocols.frames import Frame
from bandloom.protocols.scan import FramePlace
from bandloom.store.scan import ScanWriter, StoredScan
from tests.daemon.acquiring import acquiring, plan_of
from tests.daemon.test_rigs import example
from tests.rigs import until

GFP = {"mode": "fluorescence", "lamp": "xenon", "wheels": {"excitation": "455", "emission": "490lp"}}
PLANS = {
    "lctf": lambda: plan_of({"bands": "500:640:10"}),
    "lctf fluorescence": lambda: plan_of({"bands": "500:640:10", **GFP}),
    "triggered": lambda: plan_of({"bands": "500:640:10"}),
    "dual-lctf": lambda: example("dual-lctf"),
    "pushbroom": lambda: example("pushbroom"),
    "widefield": lambda: example("widefield"),
}


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    @cache
    def start(name):
        shape = (250, 64) if name == "pushbroom" else (96, 128)
        config = {"triggered": True} if name == "triggered" else {"rig": name}
        return stack.enter_context(acquiring(tmp_path_factory.mktemp(name), shape=shape, **config))

    @cache
    def with_plan(case):
        rig = start(case.split()[0])
        return rig, rig.references(PLANS[case]())

    with ExitStack() as stack:
        yield with_plan


def contents(scan):
    return {path: path.read_bytes() for path in scan.path.rglob("*") if path.is_file()}


def places(scan, *indices):
    return [FramePlace(acquisition=scan.description.image().name, index=index) for index in indices]


@pytest.mark.parametrize("case", PLANS)
def test_nothing_is_added_with_another_subject_in_view_even_on_the_operators_word(rigs, case):
    rig, plan = rigs(case)
    rig.bench.set_subject(11)
    cut = rig.run(plan, on_frame=lambda frame: frame.header.number >= 3 and rig.sequencer.stop())
    before = contents(cut)
    rig.bench.set_subject(12)
    continuing = {"path": cut.path, "continues": True}
    for task in (continuing, {**continuing, "retake": places(cut, 0)}, {"follows": str(cut.path)}):
        with pytest.raises(SubjectError, match="not the subject"):
            rig.run(plan, **task, same_subject=True)
    assert contents(cut) == before and not rig.bench.open_shutters()
    rig.bench.set_subject(11, seed=5)
    assert not any(header.vouched for header in rig.scan(plan, **continuing).journal.headers)
    rig.scan(plan, follows=str(cut.path))


def test_featureless_frames_need_the_operators_word_which_is_recorded(rigs):
    rig, _ = rigs("lctf fluorescence")
    plan = plan_of({"bands": "700:720:10", "exposure_ms": 0.1, **GFP})
    scan = rig.scan(plan)
    retake = {"path": scan.path, "continues": True, "retake": places(scan, 1)}
    with pytest.raises(SubjectError, match=r"cannot show.*same_subject=True"):
        rig.run(plan, **retake)
    headers = rig.scan(plan, **retake, same_subject=True).journal.headers
    assert [header.vouched for header in headers] == [False, False, False, True]


@pytest.mark.parametrize(
    ("why", "spoil"),
    [
        ("clipped", lambda header, pixels: (header.replace(clipped=0.2), pixels)),
        ("darker", lambda header, pixels: (header.replace(level=header.level / 2), pixels // 2)),
        ("blurred", lambda header, pixels: (header, cv2.GaussianBlur(pixels, (0, 0), 1.5))),
        ("aligned", lambda header, pixels: (header, np.roll(pixels, 30, axis=1))),
    ],
)
def test_a_worse_frame_replaces_none(rigs, why, spoil):
    rig, plan = rigs("lctf")
    stored, again = rig.scan(plan), rig.scan(plan)
    retakes = Retakes(ScanWriter(stored.path))
    bad, good = again.frame(4), again.frame(5)
    assert retakes.holds(Frame(*spoil(bad.header, bad.pixels))) and retakes.holds(good)
    assert [frame.header.index for frame in retakes.better()] == [5]
    assert "frame 4" in retakes.declined and why in retakes.declined
    retakes.close()


@pytest.mark.parametrize("case", PLANS)
def test_sound_frames_of_a_moving_subject_are_all_accepted(rigs, case):
    rig, plan = rigs(case)
    scan = rig.scan(plan)
    every = [FramePlace(acquisition=name, index=index) for name, index in scan.journal.current]
    after = rig.scan(plan, path=scan.path, continues=True, retake=every)
    assert after.journal.ending.declined is None and len(after.journal.headers) == 2 * len(every)


def test_a_retake_that_room_light_reaches_leaves_the_scan_whole(rigs, monkeypatch):
    rig, plan = rigs("lctf")
    scan, holds = rig.scan(plan), Retakes.holds
    monkeypatch.setattr(Retakes, "holds", lambda *arguments: rig.bench.set_room_light(1) or holds(*arguments))
    try:
        after = rig.run(plan, path=scan.path, continues=True, retake=places(scan, 2, 3, 4))
    finally:
        rig.bench.set_room_light(0)
    assert after.complete and not after.journal.spoilt and after.journal.headers == scan.journal.headers
    assert "Room light" in after.journal.ending.declined


@pytest.mark.parametrize("factor", [3, 0.015])
def test_a_retake_mends_a_fixed_exposure(rigs, factor):
    rig, plan = rigs("lctf")
    right_ms = rig.scan(plan).journal.headers[5].exposure_ms
    fixed = plan_of({"bands": "550,560", "exposure_ms": factor * right_ms})
    scan = rig.scan(fixed)
    assert not 0.02 < scan.journal.headers[0].level < 1
    after = rig.scan(fixed, path=scan.path, continues=True, retake=places(scan, 0, 1), same_subject=True)
    assert after.journal.ending.declined is None
    assert [header.level for header in after.cube().headers] == pytest.approx([0.75, 0.75], abs=0.15)


def test_a_retake_that_no_exposure_could_mend_is_refused_in_the_dark(rigs):
    rig, _ = rigs("lctf")
    shortest = rig.instrument.rig.cameras["camera"].min_exposure_ms
    plan = plan_of({"bands": "550", "exposure_ms": shortest, "max_exposure_ms": shortest})
    scan, moves = StoredScan(rig.scan(plan).path), len(rig.bench.light_log())
    with pytest.raises(InputError, match="too dark even"):
        rig.run(plan, path=scan.path, continues=True, retake=places(scan, 0))
    assert not any(move.is_open for move in rig.bench.light_log()[moves:])


@pytest.mark.parametrize("case", PLANS)
def test_after_a_pause_the_scan_waits_for_its_subject_and_goes_on_in_step(rigs, case):
    rig, plan = rigs(case)
    rig.bench.set_subject(11)
    library, sequencer, answers = ScanCatalogue(rig.home), Sequencer(rig.instrument), []
    path = library.place(job_id := library.new_id(), "scan")
    run = Run(AcquisitionTask(id=job_id, kind="scan", plan=plan, path=str(path)), sequencer)
    paused = threading.Event()

    def pause_once(frame):
        if frame.header.number == 3:
            sequencer.pause()
            paused.set()

    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(run.execute, pause_once, answers.append)
        try:
            until(lambda: paused.is_set() and not rig.bench.open_shutters())
            for count, subject in enumerate((12, 11), 1):
                rig.bench.set_subject(subject)
                sequencer.resume()
                until(lambda count=count: len(answers) == count)
            assert isinstance(answers[0], SubjectError) and answers[1] is None
            assert ending.result(120).state == "complete"
        finally:
            sequencer.stop()
    rig.check_truth(StoredScan(path))
