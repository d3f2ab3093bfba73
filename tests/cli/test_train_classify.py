import numpy as np
import pytest
import tifffile
import typer

from bandloom.analysis.studies import Entry, Study
from bandloom.analysis.studies.evaluation import train_study
from bandloom.cli.main import build
from bandloom.cli.models.labelled import open_study
from bandloom.protocols.errors import InputError
from bandloom.store.formats.export import write_cube
from tests.rigs import bandloom
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy


def write_subject(folder, name, seed):
    values, labels = toy(seed)
    values.tofile(folder / f"{name}.img")
    (folder / f"{name}.hdr").write_text(
        "ENVI\nsamples = 60\nlines = 48\nbands = 20\ndata type = 4\ninterleave = bsq\nbyte order = 0\n"
        f"wavelength units = nm\nwavelength = {{{', '.join(map(str, WAVELENGTHS))}}}\n"
    )
    tifffile.imwrite(folder / f"{name}.tif", (labels * (labels == 7)).astype("uint8"))
    return labels


def test_train_then_classify(tmp_path):
    *_, labels = (write_subject(tmp_path, name, seed) for seed, name in enumerate("abc"))
    training = ["train", "a.hdr", "b.hdr", "--labels", "a.tif", "b.tif", "--out", "m.model"]
    assert "--background" in bandloom(*training, status=2, cwd=tmp_path)
    result = bandloom(*training, "--background", 3, "--bands-budget", 6, cwd=tmp_path)
    assert (len({*result["bands_nm"]} & {*WAVELENGTHS}), result["subjects"]) == (6, 2)

    classifying = ["classify", "c.hdr", "--model", result["model"], "--out", "map.tif"]
    classified = bandloom(*classifying, cwd=tmp_path)
    assert (tifffile.imread(classified["map"]) == labels).mean() > 0.99
    # The toy's pixels each have a brightness of their own.
    assert classified["quality"]["verdict"] == "doubtful" and "noise" in classified["quality"]["problems"][0]
    for again in (training, classifying):
        assert "already exists" in bandloom(*again, status=2, cwd=tmp_path)


@pytest.mark.parametrize(
    "words",
    [
        "a b c --labels x y z --out m",
        "--labels=x y z --out m a b c",
        "a b c --labels x y --labels z --out m",
        "a --labels x b --labels y c --labels z --out m",
    ],
)
def test_labels_pair_with_cubes_however_they_are_listed(words):
    command = typer.main.get_command(build(["train"])).commands["train"]
    given = command.make_context("train", words.split()).params
    assert [f"{a}{b}" for a, b in zip(given["cubes"], given["labels"], strict=True)] == ["ax", "by", "cz"]


def test_exports_of_one_subject_are_held_out_together(tmp_path):
    for seed, subject in enumerate(["Mouse 1", "mouse_01"]):
        cube = ArrayCube(toy(seed)[0])
        write_cube(tmp_path / f"{seed}.hdr", cube.image, cube.frames(), subject=subject)
    cubes, labels = [tmp_path / "0.hdr", tmp_path / "1.hdr"], toy(0)[1]
    assert open_study(cubes, cubes, None, None, {}).subjects == ["Mouse 1"]
    with pytest.raises(InputError, match="both taken as"):
        train_study(Study([Entry(cube.name, cube, labels) for cube in cubes]))


def test_truth_writes_labels_where_gfp_glows(tmp_path):
    tumour, nm = write_subject(tmp_path, "a", 0) == 7, np.array(WAVELENGTHS)[:, None, None]
    background = np.exp(-(((nm - 540) / 60) ** 2)) * np.random.default_rng(0).uniform(0.5, 2, tumour.shape)
    np.float32(background + 2 * tumour * np.exp(-(((nm - 508) / 20) ** 2))).tofile(tmp_path / "a.img")
    result = bandloom("truth", "a.hdr", "--out", "truth.tif", cwd=tmp_path)
    assert (tifffile.imread(result["labels"]) == 1 + tumour).mean() > 0.99
