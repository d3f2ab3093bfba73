import json
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

from bandloom.cli.train import _pair
from tests.toy_cubes import WAVELENGTHS, toy


def bandloom(folder, words):
    command = [sys.executable, "-m", "bandloom.cli", *words.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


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
    training = "train a.hdr b.hdr --labels a.tif b.tif --out m.model --json"
    refused = bandloom(tmp_path, training)
    assert (refused.returncode, "--background" in refused.stderr) == (2, True)
    result = json.loads(bandloom(tmp_path, f"{training} --background 3").stdout)
    assert (tuple(result["bands_nm"]), result["subjects"]) == (WAVELENGTHS, 2)
    assert Path(result["model"]) == tmp_path / "m.model"

    classifying = "classify c.hdr --model m.model --out map.tif"
    assert "unclassified" in bandloom(tmp_path, classifying).stdout
    assert (tifffile.imread(tmp_path / "map.tif") == labels).mean() > 0.99
    for again in (training, classifying):
        refused = bandloom(tmp_path, again)
        assert (refused.returncode, "already exists" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "cubes", "labels"),
    [
        ("a b c --labels x y z --out m", "abcyz", "x"),
        ("--labels=x y z --out m a b c", "yzabc", "x"),
        ("a b c --labels x y --labels z", "abcy", "xz"),
        ("a --labels x b --labels y c --labels z", "abc", "xyz"),
    ],
)
def test_labels_pair_with_cubes_however_they_are_listed(words, cubes, labels):
    pairs = _pair(list(map(Path, cubes)), list(map(Path, labels)), words.split())
    assert [f"{cube}{label}" for cube, label in pairs] == ["ax", "by", "cz"]
