"""What the screen works out, without a browser."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import scipy.ndimage

from bandloom.analysis import preview
from bandloom.analysis.cubes import open_image
from bandloom.client.endpoint import LocalEndpoint
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.errors import BandloomError, InputError
from bandloom.protocols.frames import ClassMap, MapHeader
from bandloom.protocols.home import Home
from bandloom.protocols.rpc.status import WebSetup
from bandloom.simulators.bench import BenchConfig
from bandloom.simulators.phantom import GRADES, HEALTHY, TUMOUR, usual_grade
from bandloom.store.labels import read_regions
from bandloom.ui import pictures
from bandloom.ui.state import bench, work
from bandloom.ui.state.annotations import Annotations
from bandloom.ui.state.app_state import AppState
from bandloom.ui.state.live import focus_score
from tests.rigs import BANDS, SMALL, simulated, until

COMPILING_S = 200
SQUARE = [[10, 10], [40, 10], [40, 40], [10, 40]]


def app_of(home):
    return AppState(WebSetup(home=str(home), address=LocalEndpoint(Home(home)).address()))


@pytest.mark.parametrize("name", ["dual-lctf", "pushbroom", "widefield"])
def test_each_other_rig_is_viewed_scanned_and_reviewed(name, tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MOST_PIXELS", 4000)
    with SimulatedRig(BenchConfig(rig=name, shape=(96, 96), time_scale=0), tmp_path) as rig:
        app = app_of(tmp_path)
        app.live.choose(None)
        app.live.start()
        until(lambda: app.live.state() and app.live.draw().rgb is not None)
        assert sum(app.live.metering.histogram) == pytest.approx(1)
        with monkeypatch.context() as nobody:
            nobody.setattr(work, "AWAY_S", 0)
            until(lambda: rig.client.status().state == "idle")
        assert not rig.bench.open_shutters()

        app.planning.subject = "slide"
        app.planning.start()
        job = rig.client.wait(rig.client.status().job)
        review = app.review
        until(
            lambda: app.monitor.state() and review.state() and review.playback.done and review.preview,
            COMPILING_S,
        )
        assert review.playback.error is None
        assert sum(map(len, app.monitor.curves()[1].values())) == job.frames_total
        for feed in ("band", "colour", "review"):
            picture = app.feeds[feed].draw()
            assert picture.step > 1 and picture.rgb.std() > 5

        review.annotations.add(SQUARE, "tissue")
        review.pick(25, 25, keep=False)
        assert np.isfinite(review.spots[0].values).mean() > 0.6
        cube = open_image(job.path, review.image)
        np.testing.assert_allclose(review.spots[0].values, cube.spectrum(25, 25, review.radius), rtol=1e-5)
        (region,) = read_regions(review.annotations.path, cube.shape[1:])
        (shown,) = until(review.region_curves)
        np.testing.assert_allclose(shown.values, cube.mean(region.mask(cube.shape[1:])), rtol=1e-5)
        app.close()


def test_a_region_model_is_learnt_and_judges_a_site_that_has_no_class(tmp_path):
    with SimulatedRig(BenchConfig(rig="widefield", shape=(144, 192), time_scale=0), tmp_path) as rig:
        app = app_of(tmp_path)
        review, learning = app.review, app.learning

        def scan_and_draw(subject, classes, watched=False):
            rig.bench.set_subject(subject)
            rig.bench.set_time_scale(float(watched))
            app.planning.subject = f"patient {subject}"
            app.planning.start()
            if watched:
                until(lambda: app.monitor.state() and app.monitor.playback.scan)
                rig.bench.set_time_scale(0)
            job = rig.client.wait(rig.client.status().job)
            app.bench.refresh()
            review.open(job.id)
            until(lambda: review.state() and review.playback.done and review.state(), COMPILING_S)
            assert review.annotations, review.playback.error or review.problem
            free = np.pad(rig.bench.truth().labels, 1)
            for value, name in classes:
                depth = scipy.ndimage.distance_transform_cdt(free == value)
                y, x = np.unravel_index(depth.argmax(), depth.shape)
                free[y - 10 : y + 10, x - 10 : x + 10] = 0
                review.annotations.add((np.array(SQUARE) * 0.6 - 16 + (x, y)).tolist(), name)

        # Five subjects teach too little about faint lesions for any verdict.
        *known, unseen = [subject for subject in range(30) if usual_grade(subject) == list(GRADES)[-1]][:6]
        for subject in known:
            scan_and_draw(subject, [(TUMOUR, "tumour"), (HEALTHY, "reference"), (HEALTHY, "healthy")])
        learning.look()
        learning.method = "roi-lda"
        learning.start()
        until(lambda: not learning.task.running, COMPILING_S)
        assert learning.task.error is None
        app.planning.model = learning.shown
        scan_and_draw(unseen, [(TUMOUR, ""), (HEALTHY, "reference")], watched=True)
        until(lambda: (task := app.judging.task()) and not task.running)
        task = app.judging.task()
        assert [(each.region, each.class_name) for each in task.result or ()] == [("site 1", "tumour")], (
            task.error or task.result
        )
        app.close()


@pytest.fixture(scope="module")
def lctf(tmp_path_factory):
    # The daemon waits for its filter as long as the slowest test needs.
    with simulated(home := tmp_path_factory.mktemp("home"), time_scale=0.5) as rig:
        rig.bench.set_time_scale(0)
        yield rig, (app := app_of(home))
        app.close()


def played(app, scan):
    def settled():
        app.bench.refresh()
        before = app.review.state()
        return app.review.playback.done and app.review.state() == before

    app.bench.refresh()
    app.review.open(scan.id)
    until(settled, COMPILING_S)
    return app.review.playback


def test_frames_that_prove_spoilt_leave_a_scan_that_was_watched(lctf):
    rig, app = lctf
    rig.bench.set_time_scale(0.5)
    job = rig.client.start_scan(bands=BANDS)
    until(lambda: rig.client.job(job).frames_stored)
    rig.client.pause()
    rig.bench.set_time_scale(0)
    app.bench.refresh()
    app.review.open(job.id)
    until(lambda: app.review.state() and app.review.playback.scan, COMPILING_S)
    rig.bench.set_room_light(1)
    rig.client.resume()
    assert rig.client.wait(job).state == "failed"
    rig.bench.set_room_light(0)
    assert not played(app, job).previews["reflectance"].has_band(45)


def test_a_scan_that_cannot_be_read_says_so_everywhere_and_can_be_tried_again(lctf):
    rig, app = lctf
    job = rig.client.scan(bands="500:600:10")
    chunk = Path(job.path, "reflectance/0/c/9/0/0")
    kept = chunk.read_bytes()
    chunk.write_bytes(bytes(len(kept)))
    assert played(app, job).error and app.monitor.state()
    for feed in ("band", "colour", "review"):
        assert "checksum" in app.feeds[feed].draw().caption
    chunk.write_bytes(kept)
    assert played(app, job).error is None


def test_scans_are_listed_by_pages_and_a_deleted_one_goes(lctf, monkeypatch):
    rig, app = lctf
    monkeypatch.setattr(bench, "SCANS_A_PAGE", 2)
    jobs = [rig.client.scan(bands="500:520:10") for _ in range(3)]
    for most in (None, 1):
        app.bench.list_scans(most)
        assert [job.id for job in app.bench.scans] == [job.id for job in rig.client.scans()]
    shutil.rmtree(jobs[0].path)
    app.bench.list_scans()
    assert app.bench.job(jobs[0].id) is None


def test_no_old_frame_is_called_live(lctf, monkeypatch):
    _, app = lctf
    monkeypatch.setattr(work, "AWAY_S", 600)
    live = app.live
    live.choose(None)
    live.start()
    until(lambda: live.draw().badge == "Live")
    with monkeypatch.context() as patch:
        patch.setattr(app.bench._watcher, "status", Mock(side_effect=BandloomError("No answer.")))
        app.bench.refresh()
        assert live.on and live.draw().caution
    live.stop()
    until(lambda: not live._ours)
    with monkeypatch.context() as patch:  # A new view, whose first frame has not come.
        patch.setattr(type(live), "on", True)
        assert live.draw().caution


def test_each_class_of_a_map_looks_different_and_so_does_none():
    names = ("healthy", "normal", *(f"grade {number}" for number in range(6)))
    assert pictures.class_colour("healthy") not in [pictures.class_colour(f"typo {at}") for at in range(9)]
    labels = np.arange(9, dtype=np.uint8).repeat(400).reshape(-1, 20)
    header = MapHeader.model_construct(classes=range(1, 9), class_names=names, provisional=False)
    grey = pictures.Picture(np.full((*labels.shape, 3), 128, np.uint8))
    shown = pictures.with_classes(grey, labels, ClassMap(header, labels, labels))
    assert len({*shown.legend.values()}) == len(np.unique(shown.rgb[10::20, 10], axis=0)) == 9
    assert (shown.rgb[:20] == pictures.channels(shown.legend["no value"])).all()


def test_outlines_that_come_at_once_are_all_kept(tmp_path):
    annotations = Annotations(path := tmp_path / "image.geojson", SMALL)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(annotations.add, [SQUARE] * 8, ["tumour"] * 8))
    assert len({each.name for each in Annotations(path, SMALL).outlines}) == 8


def test_regions_that_another_program_saved_are_kept_and_told_apart(tmp_path):
    annotations = Annotations(path := tmp_path / "image.geojson", SMALL)
    unnamed = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[*SQUARE, SQUARE[0]]]}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [unnamed, unnamed]}))
    with pytest.raises(InputError, match="Another program"):
        annotations.add(SQUARE, "tumour")
    annotations.add(SQUARE, "tumour")
    assert len({each.name for each in Annotations(path, SMALL).regions()}) == 3


def test_focus_follows_sharpness_and_not_exposure():
    texture = cv2.GaussianBlur(np.random.default_rng(0).uniform(200, 2000, (200, 200)), (0, 0), 1)
    scores = [focus_score(cv2.GaussianBlur(texture, (0, 0), blur)) for blur in (0.5, 1, 2, 4)]
    assert scores == sorted(set(scores), reverse=True)
    assert focus_score(texture / 4) == pytest.approx(focus_score(texture), rel=1e-3)


def test_regions_outlast_the_screen_and_a_refused_change_loses_none(tmp_path):
    annotations = Annotations(path := tmp_path / "scan" / "image.geojson", SMALL)
    annotations.add(SQUARE, "tumour")
    annotations.describe(0, "rim", "healthy", normal=True)
    with pytest.raises(InputError, match="encloses no pixel"):
        annotations.reshape(0, [[[1, 1], [2, 1], [3, 1]]])
    (region,) = read_regions(path, SMALL)
    assert (region.name, region.class_name, region.normal, region.inside.sum()) == (
        "rim",
        "healthy",
        True,
        900,
    )
    again = Annotations(path, SMALL)
    again.remove(0)
    assert Annotations(path, SMALL).outlines == []
    again.undo()
    assert [each.name for each in read_regions(path, SMALL)] == ["rim"]

    path.write_text("{cut off")
    with pytest.raises(InputError, match="GeoJSON"):
        Annotations(path, SMALL)
