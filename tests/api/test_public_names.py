"""`import bandloom as bl`, as a notebook's user meets it."""

import base64
import inspect
import io
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure
from PIL import Image

import bandloom as bl
from bandloom.protocols.products import ProductHeader
from bandloom.store.scan import StoredScan, is_scan
from tests.rigs import command_line

HOSTILE = "<script>$x_$</script>"


def toy(seed, split=16):
    labels = np.ones((32, 40), int)
    labels[:, split:] = 2
    spectra = np.array([np.zeros(8), np.linspace(0.2, 0.6, 8), np.linspace(0.6, 0.2, 8)])
    noise = np.random.default_rng(seed).normal(0, 0.01, (8, 32, 40))
    return (spectra[labels].transpose(2, 0, 1) + noise).astype("f4"), labels


def picture_in(shown):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', shown)[1]))))


@pytest.fixture(scope="module")
def model():
    return bl.train([bl.Example(*toy(n), class_names={2: HOSTILE}) for n in (0, 1)], method="linear")


def test_importing_loads_no_library():
    code = "import sys, bandloom; dir(bandloom); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "bandloom" in loaded
    assert not [name for name in loaded if name.startswith(("numpy", "pydantic", "bandloom."))]


def test_the_version_is_the_installed_one():
    assert bl.__version__ == version("bandloom")
    assert subprocess.check_output(command_line("--version"), text=True).split() == [
        "bandloom",
        bl.__version__,
    ]


@pytest.mark.parametrize("name", bl.__all__)
def test_each_name_is_the_real_thing_and_documents_its_parameters(name):
    thing = getattr(bl, name)
    assert name in dir(bl)
    assert getattr(sys.modules[thing.__module__], name) is thing
    assert thing.__doc__
    assert not thing.__doc__.startswith(f"{name}("), "that is the docstring that a dataclass makes up"
    if inspect.isfunction(thing):
        assert not [each for each in inspect.signature(thing).parameters if each not in thing.__doc__]


def test_arrays_paths_and_objects_give_the_same_map(model, tmp_path):
    values, labels = toy(2, split=25)
    tifffile.imwrite(tmp_path / "cube.tif", values, imagej=True)
    model.save(tmp_path / "toy.model")
    from_array = bl.classify(values, model).labels
    assert (from_array == labels).mean() > 0.97
    assert model.header.subjects == 2
    assert np.array_equal(bl.classify(str(tmp_path / "cube.tif"), tmp_path / "toy.model").labels, from_array)
    assert np.array_equal(values, toy(2, split=25)[0])
    assert bl.unmix(values, "pca", 2).spectra.shape == (2, 8)


def test_a_class_keeps_its_value_across_annotation_files(tmp_path):
    def annotate(name, **spans):
        features = [
            {
                "type": "Feature",
                "properties": {"classification": label},
                "geometry": {"type": "Polygon", "coordinates": [[[a, 0], [b, 0], [b, 32], [a, 32]]]},
            }
            for label, (a, b) in spans.items()
        ]
        (tmp_path / name).write_text(json.dumps(features))
        return tmp_path / name

    examples = [
        bl.Example(toy(0)[0], annotate("a.geojson", fat=(0, 16), tumour=(16, 40))),
        bl.Example(toy(1)[0], annotate("b.geojson", tumour=(16, 40))),
    ]
    model = bl.train(examples, method="linear", background="fat")
    names = dict(zip(model.header.classes, model.header.class_names, strict=True))
    found = bl.classify(toy(2)[0], model).labels
    assert (len(names), names[found[9, 3]], names[found[9, 30]]) == (2, "fat", "tumour")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.unmix(np.ones((4, 4))), "bands, rows and columns"),
        (lambda: bl.unmix([1, 2]), "not list"),
        (lambda: bl.train([toy(0)]), "list of `Example"),
        (lambda: bl.train([]), "at least one"),
        (lambda: bl.train([bl.Example(*toy(0))], background=1), "given as files"),
    ],
)
def test_wrong_arguments_are_explained(call, message):
    with pytest.raises(bl.InputError, match=message):
        call()


def test_models_and_maps_show_themselves_with_users_text_as_text(model):
    for thing in (model, bl.classify(toy(2)[0], model)):
        shown = thing._repr_html_()
        assert "&lt;script&gt;$x_$" in shown
        assert "<script>" not in shown
        assert picture_in(shown).std() > 10
        assert len(repr(thing)) < 250


def test_exports_take_names_as_text(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, labels = toy(2)
    bl.export_raw(values, "cube.hdr")
    cube = bl.open("cube.hdr", wavelengths=range(450, 650, 25))
    assert bl.summarise(cube, (3, 2))["spectrum"] == values[:, 2, 3].tolist()
    bl.export_calibrated(cube, "again.mat")
    assert np.array_equal(bl.open("again.mat"), cube, equal_nan=True)
    bl.export_labels(found := bl.classify(values, model), "map.geojson")
    assert np.array_equal(bl.read_labels("map.geojson", labels.shape).values, found.labels)
    bl.export_spectra(cube, bl.read_regions("map.geojson", labels.shape), "spectra.csv")
    assert "450" in (tmp_path / "spectra.csv").read_text(encoding="utf-8")
    bl.export_picture("again.mat", "colour.png")
    assert np.shape(Image.open("colour.png")) == (32, 40, 3)
    assert len(bl.register("cube.hdr", "registered.hdr").transforms) == 8


@pytest.mark.parametrize("axes", ["byx", "yxb"])
def test_a_large_cube_shows_itself_from_a_small_part(axes, tmp_path, monkeypatch):
    sizes = {"b": 64, "y": 600, "x": 50}
    np.save(tmp_path / "a&b.npy", np.arange(64 * 600 * 50, dtype="f4").reshape([sizes[a] for a in axes]))
    cube, read = bl.open(tmp_path / "a&b.npy", axes=axes), []
    whole = cube.stored.source.read
    cube.stored.source.read = lambda window: read.append(whole(window)) or read[-1]
    monkeypatch.setattr("bandloom.cubes.cube.PICTURE_VALUES", 64 * 50 * 40)

    assert repr(cube).startswith("<Cube Size: 64 bands x 600 rows x 50 columns")
    assert not read
    shown = cube._repr_html_()

    assert "a&amp;b.npy" in shown
    assert picture_in(shown).std() > 10
    assert 0 < sum(each.size for each in read) < 64 * 600 * 50 / 10


def test_every_kind_of_stored_scan_and_model_shows_itself(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/version-1-homes.tar.xz", tmp_path)
    scans = [StoredScan(path) for path in tmp_path.rglob("*") if path.is_dir() and is_scan(path)]
    scans = [scan for scan in scans if "references" not in scan.path.parts]
    cubes = [bl.open(scan.path, image.name) for scan in scans for image in scan.description.images]
    cubes += [
        bl.open(scan.path, "joined") for scan in scans if scan.description.plan and scan.description.plan.join
    ]
    models = [bl.load_model(path) for path in tmp_path.rglob("*.model")]
    assert {cube.image.band_by_band for cube in cubes} == {True, False}
    assert "joined" in {cube.image.name for cube in cubes}
    assert models
    for thing in (*cubes, *models):
        assert picture_in(thing._repr_html_()).std() > 10


def test_a_product_shows_its_first_plane_upright():
    values = np.arange(2 * 5 * 3.0).reshape(2, 5, 3)
    product = bl.Product(ProductHeader(name="shift", axes=("band", "x", "y"), unit=HOSTILE), values)
    product.draw(axes := Figure().subplots())
    assert np.array_equal(axes.images[0].get_array(), values[0].T)
    assert "&lt;script&gt;" in product._repr_html_()
    assert repr(product).startswith("<Product Name: shift; Size: band 2, x 5, y 3")
