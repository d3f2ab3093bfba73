"""Studies from table to report."""

import base64
import json
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import tifffile
from bs4 import BeautifulSoup
from distributed import LocalCluster

from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.studies import Entry, Study, evaluate, read_study
from bandloom.analysis.studies.reprocessing import reprocess
from bandloom.analysis.studies.scans import check_scans
from bandloom.analysis.train import Example, extract, fit
from bandloom.protocols.errors import InputError
from bandloom.protocols.scan import ScanDescription
from bandloom.store.cubes import open_cube
from bandloom.store.formats.export import write_cube
from bandloom.store.model import load_model
from bandloom.store.scan import ScanWriter
from bandloom.store.tables.table import read_table, write_csv
from tests.rigs import bandloom
from tests.support.null_studies import StillCube, null_study

SUBJECTS = ("<script>alert(1)</script>", "=Müller+1", "$\\x$ 患者", "mouse-0042")
CLASSES = {1: "_normal", 2: "<b>$\\tumour$"}


def subject(seed):
    """Two tissues that the noise lets no method tell apart perfectly."""
    rng, labels = np.random.default_rng(seed), np.full((16, 16), 1, np.uint8)
    labels[:, 6 + seed % 4 :] = 2
    depth = 0.05 * np.sin(np.arange(6))[:, None, None] * labels
    return StillCube(0.4 * np.exp(depth + rng.normal(0, 0.1, depth.shape))), labels


def study_of(count=4, **changes):
    """The changes are made to the last entry."""
    entries = [Entry(f"s{n}", *subject(n)) for n in range(count)]
    return Study([*entries[:-1], replace(entries[-1], **changes)])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("study"), []
    for number, name in enumerate((*SUBJECTS, " MOUSE-0042")):
        cube, labels = subject(number)
        write_cube(folder / f"mouse-004{number}.hdr", cube.image, cube.frames())
        tifffile.imwrite(folder / f"{number}.tif", labels)
        rows.append((name, f"mouse-004{number}.hdr", f"{number}.tif", "site-0042", "<i>SCC</i>"))
    write_csv(folder / "mouse-0042.csv", ("subject", "scan", "labels", "site", "diagnosis"), rows)
    return folder / "mouse-0042.csv"


@pytest.fixture(scope="module")
def evaluation(table):
    study, out = read_study(table, classes=CLASSES), table.with_name("report")
    return evaluate(study, CLASSES[2].upper(), ["default", "mrmr-knn"], out=out, jobs=1)


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("method", ["default", "pca-knn"])
def test_a_subject_is_scored_as_by_a_model_trained_on_the_others(method):
    study = study_of(3)
    row = evaluate(study, 2, method).summary()["per_subject"][2]
    *others, held = (Example(entry.scan, entry.labels, entry.subject) for entry in study.entries)
    model = fit([extract(each, cubes=3) for each in others], method=method)
    expected = score(classify(held.cube, model), held.labels, 2)
    assert 0.5 < expected.accuracy < 1
    for name in ("sensitivity", "specificity", "precision", "dice", "unclassified"):
        assert row[name] == pytest.approx(getattr(expected, name), abs=1e-6)


def test_folds_read_only_their_held_out_scans(monkeypatch):
    passes, frames = [], StillCube.frames
    monkeypatch.setattr(StillCube, "frames", lambda cube: passes.append(cube) or frames(cube))
    counts = []
    for subjects in (3, 6):
        evaluate(study := study_of(subjects), 2, "pca-knn")
        counts.append(passes.count(study.entries[0].scan))
    assert counts[0] == counts[1]


def test_nothing_is_found_where_there_is_nothing_unless_repeats_pass_for_subjects():
    studies = [null_study("noise", seed, 4, 2) for seed in range(10)]
    honest = [evaluate(study, 2, "spectrum-knn", folds=2).summary()["auc"] for study in studies]
    assert 0.4 < np.mean(honest) < 0.6
    leaky = Study([replace(entry, subject=entry.subject + entry.repeat) for entry in studies[0].entries])
    assert evaluate(leaky, 2, "spectrum-knn").summary()["auc"] > 0.7


def test_the_report_stands_alone_and_keeps_text_as_text(evaluation):
    summary, page = evaluation.summary(), BeautifulSoup(evaluation.report.read_bytes(), "html.parser")
    assert (summary["subjects"], summary["scans"], summary["simulated"]) == (4, 5, False)
    assert [(row["subject"], row["scored"]) for row in summary["per_subject"]] == list(
        zip(SUBJECTS, (256, 256, 256, 512), strict=True)
    )
    assert not page.find("script")
    for text in (*SUBJECTS, *CLASSES.values(), "<i>SCC</i>", f"{summary['auc']:.3f}", "Features of mrmr-knn"):
        assert text in page.text
    assert "simulated" not in page.text.lower()
    links = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert len(page.select(".maps img")) == 5 * 5
    embedded = base64.b64decode(page.find(download="subjects.csv")["href"].partition(",")[2])
    assert embedded == evaluation.report.with_name("subjects.csv").read_bytes()
    assert "'=Müller+1" in embedded.decode()
    rows = read_table(evaluation.report.with_name("subjects.csv"))
    assert rows.numbers("sensitivity")[:4].mean() == pytest.approx(summary["sensitivity"], abs=1e-5)
    assert "_normal" in evaluation.report.with_name("spectra.svg").read_text("utf-8")


def test_processes_and_a_dask_cluster_give_the_same_figures(table, evaluation, scheduler, tmp_path):
    methods = ["default", "mrmr-knn"]
    remote = evaluate(evaluation.study, 2, methods, scheduler=scheduler)
    assert remote.summary()["methods"] == evaluation.summary()["methods"]
    result = bandloom("evaluate", table, "--positive", 2, "--jobs", 2, "--anonymous", cwd=tmp_path)
    for name in ("subjects", "sensitivity", "specificity", "auc", "intervals"):
        assert result[name] == evaluation.summary()[name]
    folder = tmp_path / "mouse-0042-report"
    assert result.pop("report") == str(folder / "report.html")
    for text in (json.dumps(result), *(file.read_text("utf-8") for file in folder.iterdir())):
        assert not any(word in text for word in ("mouse-00", "site-00", "Müller", "alert"))
        assert date.today().isoformat() not in text


def test_a_study_is_trained_on_and_reprocessed(table, scheduler, tmp_path):
    trained = bandloom("train", table, "--out", tmp_path / "m.model", "--method", "linear", "--jobs", 1)
    assert trained["subjects"] == 4
    study, model = read_study(table), load_model(trained["model"])
    maps = reprocess(study, tmp_path / "maps", model=model, scheduler=scheduler)
    assert [file.parent for file in maps.files] == [tmp_path / "maps"] * 5
    for entry, file in zip(study.entries, maps.files, strict=True):
        assert np.array_equal(tifffile.imread(file), classify(open_cube(entry.scan), model).labels)
    converted = read_study(reprocess(study, tmp_path / "cubes", ending="ome.tif", jobs=1).table)
    assert converted.subjects == study.subjects
    assert np.array_equal(open_cube(converted.entries[1].scan).band(2), subject(1)[0].band(2))
    with pytest.raises(InputError, match="already exists"):
        reprocess(study, tmp_path / "maps", model=model)


def test_a_validation_cohort_takes_no_part_in_fitting(tmp_path):
    evaluation = evaluate(study_of(4, cohort="Validation"), 2, "pca-knn", out=tmp_path)
    cohort, folds = evaluation.summary()["methods"]
    assert (cohort["held_out"], cohort["subjects"]) == ("cohort", 1)
    assert cohort["intervals"]["sensitivity"] == [None, None]
    assert folds == evaluate(study_of(3), 2, "pca-knn").summary()["methods"][0]
    assert "Simulated data" in (tmp_path / "report.html").read_text("utf-8")


def test_a_rig_says_that_a_scan_is_simulated(tmp_path):
    entries = []
    for seed, rig in enumerate(("simulated lctf", "bench 2")):
        cube, labels = subject(seed)
        facts = {"id": rig, "started": "2026-01-01T00:00Z", "rig": {"name": rig}, "images": [cube.image]}
        writer = ScanWriter.create(tmp_path / rig, ScanDescription(**facts))
        writer.add(next(cube.frames()))
        entries.append(Entry(rig, tmp_path / rig, labels))
    assert [scan.simulated for scan in check_scans(Study(entries))] == [True, False]


def test_pixels_without_values_are_errors():
    values = np.array([subject(3)[0].band(band) for band in range(6)])
    values[:, :4] = np.nan
    row = evaluate(study_of(scan=StillCube(values)), 2, "pca-knn").summary()["per_subject"][3]
    assert row["unclassified"] >= 0.25
    assert max(row["sensitivity"], row["specificity"]) <= 0.75


def shifted():
    cube = subject(3)[0]
    cube.image = cube.image.replace(wavelengths_nm=tuple(nm + 5 for nm in cube.image.wavelengths_nm))
    return cube


@pytest.mark.parametrize(
    ("study", "positive", "cause"),
    [
        (study_of(2), 2, "Too few subjects.* has 2"),
        (study_of(3, subject="S 0"), 2, "Too few subjects.* has 2"),
        (study_of(labels=subject(3)[1] + 1), 2, r"'class 3' occurs in only one subject \('s3'\)"),
        (study_of(labels=np.ones((16, 15), int)), 2, "row 4: .* are 16 x 15, but it has 16 rows x 16"),
        (study_of(labels=np.full((16, 16), np.nan)), 2, "row 4: .* must be integers"),
        (study_of(scan=StillCube(np.full((6, 16, 16), np.nan))), 2, "row 4: .*NaN"),
        (study_of(scan=shifted()), 2, "alike in wavelengths.*605 to 705"),
        (study_of(scan=subject(1)[0]), 2, "row 4: .*same as that of 's1'"),
        (study_of(), "cancer", "names 'cancer', but the labels' classes are class 1"),
        (study_of(), "1, 2", "every class"),
    ],
)
def test_bad_studies_are_refused_before_the_work_starts(study, positive, cause):
    steps = []
    with pytest.raises(InputError, match=cause):
        evaluate(study, positive, progress=lambda *step: steps.append(step))
    assert not steps


def test_a_renamed_copy_of_a_scan_is_not_another_subject(table, tmp_path):
    for ending in ("hdr", "img"):
        shutil.copy(table.with_name(f"mouse-0040.{ending}"), tmp_path / f"copy.{ending}")
    entries = read_study(table).entries
    with pytest.raises(InputError, match="or a copy of it"):
        evaluate(Study([*entries, Entry("new", tmp_path / "copy.hdr", entries[0].labels)]), 2)


def test_scans_taken_as_one_subject_are_two_only_if_the_table_insists(tmp_path):
    entries = []
    for seed, name in enumerate(("M1", "M2", "m 2")):
        cube, labels = subject(seed)
        facts = {"id": f"s{seed}", "started": "2026-01-01T00:00Z", "subject": name, "images": [cube.image]}
        writer = ScanWriter.create(tmp_path / str(seed), ScanDescription(**facts))
        for frame in cube.frames():
            writer.add(frame)
        entries.append(Entry(f"s{seed}", tmp_path / str(seed), labels))
    with pytest.raises(InputError, match="both taken as 'm 2'"):
        evaluate(Study(entries), 2, "pca-knn", jobs=1)
    renamed = Study([*entries[:2], replace(entries[2], renamed=True)])
    assert evaluate(renamed, 2, "pca-knn", jobs=1).summary()["subjects"] == 3
