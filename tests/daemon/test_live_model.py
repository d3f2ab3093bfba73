"""The main job: train on scans, then classify a moving subject as its bands arrive."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bandloom as bl
from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.analysis.training.samples import plan_of
from bandloom.protocols.commands import Annotate, Describe
from bandloom.protocols.data.lesions import Lesions
from bandloom.protocols.data.notes import ScanNotes
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import ClassMap, MapHeader
from bandloom.store.cubes import open_cube
from bandloom.store.model import load_model, save_model
from bandloom.store.tables.study import Entry
from tests.rigs import BANDS, simulated, until

TUMOUR = 2


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with simulated(tmp_path_factory.mktemp("home"), shape=(130, 174)) as rig:
        yield rig


@pytest.fixture(scope="module")
def examples(rig):
    examples = []
    for subject in range(21, 27):
        rig.bench.set_subject(subject)
        examples.append(
            Example(open_cube(rig.client.scan(bands=BANDS).path), rig.bench.truth().labels, str(subject))
        )
    return examples


@pytest.fixture(scope="module")
def model(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tumour.model"
    save_model(train(examples), path)
    return path


def test_maps_sharpen_live_and_the_stored_scan_gives_the_same_one(rig, model):
    rig.bench.set_subject(27)
    maps = []
    with rig.client.subscribe("map", "event") as stream:
        # An event proves that the subscription has taken effect.
        until(lambda: rig.client.scan(bands="500") and stream.receive(0.1))
        job = rig.client.start_scan(bands=BANDS, model=model)
        while not maps or maps[-1].header.provisional:
            message = stream.receive(60)
            if message.topic == "map":
                maps.append(ClassMap(MapHeader(**message.body), *message.arrays))
    truth = rig.bench.truth()
    assert np.diff([0, *(each.header.bands_used for each in maps)]).max() <= np.ceil(46 / 10)
    assert all(each.header.accuracy is not None for each in maps)
    halfway = [each for each in maps if each.header.bands_used <= 23][-1]
    for class_map, least in ((halfway, 0.9), (maps[-1], 0.95)):
        scores = score(class_map, truth.labels, TUMOUR, ignore=truth.glare)
        assert min(scores.sensitivity, scores.specificity) >= least
    job = rig.client.wait(job)
    assert job.has_map and not job.error
    np.testing.assert_array_equal(rig.client.map(job).labels, maps[-1].labels)
    np.testing.assert_array_equal(classify(open_cube(job.path), load_model(model)).labels, maps[-1].labels)


def test_a_live_scan_is_measured_annotated_and_tabled(rig, model, tmp_path):
    rig.bench.set_subject(27)
    options = {"indices": {"formulas": {"blood": "A545 - A650"}}}
    plan = bl.Plan.parse({"acquisitions": [{"bands": BANDS}], "stage_options": options}, "test")
    job = rig.client.scan(plan, model=model, subject="Smith")
    (live,) = Lesions.among(rig.client.findings(job)).values()
    cube, largest = bl.open(job.path), live.lesions[0]
    assert live == bl.measure_lesions(cube)
    tumour = rig.bench.truth().labels == TUMOUR
    assert largest.area_mm2 == pytest.approx(tumour.sum() * np.prod(cube.image.pixel_size_um) / 1e6, rel=0.05)
    assert largest.means["blood"] == pytest.approx(
        np.nanmean(bl.index(cube, "A545 - A650").values[tumour]), 0.03
    )

    kept = rig.client.call(Annotate(scan=job.id, note="ulcer", fields={"weight_g": "21"}, subject="m7"))
    assert kept.earlier_subjects == ("Smith",)
    assert rig.client.call(Describe(scan=job.id)).description.subject == "m7"
    (row,) = bl.measure_study(bl.Study([Entry("m7", job.path, None)])).rows
    assert (row["day"], row["weight_g"], row["scan_notes"]) == (0, "21", "ulcer")
    assert row["area_mm2"] == largest.area_mm2
    bl.export_raw(job.path, tmp_path / "shared.zarr", anonymous=True)
    assert bl.read_notes(tmp_path / "shared.zarr") == ScanNotes()


def test_a_forest_runs_live_on_bands_that_are_a_little_off(rig, examples, tmp_path):
    train(examples[:4], method=RandomForestClassifier(10)).save(tmp_path / "forest.model")
    rig.bench.set_subject(27)
    for kind in ("dark", "white"):
        rig.client.reference(kind, bands="452:902:10")
    job = rig.client.scan(bands="452:902:10", model=tmp_path / "forest.model")
    live, truth = rig.client.map(job), rig.bench.truth()
    assert live.header.notes[-1].startswith("Resampled: 46 of the model's 46 bands")
    assert score(live, truth.labels, TUMOUR, ignore=truth.glare).accuracy > 0.8
    np.testing.assert_array_equal(classify(job.path, tmp_path / "forest.model").labels, live.labels)


def under_a_changed_lamp(rig, model, gain):
    rig.bench.set_subject(27)
    rig.bench.inject("lamp_change", "infrared", amount=gain)  # Steady, so only the classifier can tell.
    try:
        job = rig.client.scan(bands=BANDS, model=model)
    finally:
        rig.bench.clear_faults()
    stored = classify(job.path, model).quality
    for part in ("verdict", "problems", "corrections"):
        assert getattr(stored, part) == getattr(job.quality, part)
    return job


def test_a_lamp_that_is_off_its_white_is_corrected(rig, model):
    job, truth = under_a_changed_lamp(rig, model, 1.12), rig.bench.truth()
    assert job.quality.verdict == "good" and "whole view was corrected" in job.quality.corrections[0]
    scores = score(rig.client.map(job), truth.labels, TUMOUR, ignore=truth.glare)
    assert min(scores.sensitivity, scores.specificity) >= 0.95


def test_a_scan_that_its_model_cannot_classify_is_poor(rig, model):
    quality = under_a_changed_lamp(rig, model, 0.2).quality
    assert quality.verdict == "poor" and "of the map could not be classified" in quality.problems[-1]


def test_a_model_that_does_not_fit_is_refused_before_the_light_opens(rig, model):
    moves = len(rig.bench.light_log())
    with pytest.raises(InputError, match="nm"):
        rig.client.scan(bands="450:600:10", model=model)
    assert len(rig.bench.light_log()) == moves


def test_on_indian_pines_the_live_map_beats_a_pixel_svm_on_the_still_cube(tmp_path):
    from tensorly.datasets import load_indian_pines

    pines = load_indian_pines()
    cube = np.moveaxis(np.asarray(pines.tensor, np.float32), 2, 0)
    cube *= 0.9 / cube.max()
    nm, fields = np.asarray(pines.ticks[1], float), np.asarray(pines.ticks[0])
    classes = np.select(
        [fields == 0, np.isin(fields, [2, 3, 4]), np.isin(fields, [10, 11, 12])], [0, 1, 2], 3
    )
    cube.tofile(tmp_path / "pines.img")
    (tmp_path / "pines.hdr").write_text(
        "ENVI\nsamples = 145\nlines = 145\nbands = 200\ndata type = 4\ninterleave = bsq\nbyte order = 0\n"
        f"wavelength units = nm\nwavelength = {{{', '.join(map(str, nm))}}}\n"
    )
    square = 26
    y, x = np.indices(classes.shape)
    trained = (y // square + x // square) % 2 == 0
    inner = (np.minimum(y % square, x % square) >= 2) & (np.maximum(y % square, x % square) < square - 2)
    scored = ~trained & inner & (classes > 0)

    bands = "460:940:10"
    with simulated(tmp_path / "home", bands, scene=str(tmp_path / "pines.hdr")) as rig:
        first = rig.client.scan(bands=bands)
        save_model(train([Example(open_cube(first.path), classes * trained, "pines")]), tmp_path / "model")
        rig.bench.set_subject(0, seed=1)
        live = rig.client.map(rig.client.scan(bands=bands, model=tmp_path / "model")).labels

    spectra = np.moveaxis(cube[(nm >= 460) & (nm <= 940)], 0, 2)
    taught = trained & (classes > 0)
    peer = make_pipeline(StandardScaler(), SVC(C=10)).fit(spectra[taught], classes[taught])
    assert (live[scored] == classes[scored]).mean() > peer.score(spectra[scored], classes[scored])


def test_a_scan_has_its_own_pixel_size_which_its_model_does_not_inherit(rig):
    zoomed, usual = (open_cube(rig.client.scan(bands="500", pixel_size_um=um).path) for um in (7.5, None))
    assert zoomed.image.pixel_size_um == (7.5, 7.5) != usual.image.pixel_size_um
    assert plan_of(zoomed) == plan_of(usual)
