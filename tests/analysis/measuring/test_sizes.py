import json
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

import bandloom as bl
from bandloom.protocols.frames import MapHeader
from bandloom.protocols.products import ProductHeader
from bandloom.store.formats.export import write_cube
from tests.rigs import bandloom
from tests.toy_cubes import ArrayCube, toy, toy_model

Y, X = np.mgrid[:200, :300]
NAMES = {1: "healthy", 2: "tumour"}


def sized(values, size_um=(100, 100)):
    cube = ArrayCube(values, tuple(range(500, 500 + 10 * len(values), 10)))
    cube.image = cube.image.replace(pixel_size_um=size_um)
    return cube


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def as_map(labels):
    facts = {"acquisition": "cube", "provisional": False, "bands_used": 2, "accuracy": None}
    header = MapHeader(classes=(1, 2), class_names=NAMES.values(), **facts)
    return bl.ClassMap(header, labels.astype("u1"), np.zeros((2, *labels.shape)))


def measure(labels, size_um=(100, 100), **options):
    return bl.measure_lesions(sized(np.ones((2, *X.shape), "f4"), size_um), as_map(labels), **options)


def test_vessels_and_glare_change_no_size_and_no_pixel_goes_uncounted():
    labels = 1 + (disc(150, 100, 40) | (abs(Y - 90) < 3) | disc(20, 20, 2) | disc(40, 170, 8))
    total = np.count_nonzero(labels == 2)
    labels[disc(140, 110, 7)] = 0
    found = measure(labels, products=[bl.Product(ProductHeader(name="x"), X.astype("f4"))])
    large, small = found.lesions
    assert (large.area_mm2, large.longest_mm) == pytest.approx((np.pi * 16, 8), rel=0.04)
    assert (small.area_mm2, small.longest_mm) == pytest.approx((np.pi * 0.64, 1.6), rel=0.05)
    assert large.untrimmed_longest_mm == pytest.approx(30, rel=0.01)
    assert (large.means["x"], large.centre[0]) == pytest.approx((150, 150), abs=0.1)
    assert (large.edge_mm, large.cut_off, found.specks[0].count) == (None, False, 3)
    assert large.unclassified_share == pytest.approx(49 / 1600, rel=0.1)
    assert large.area_px + small.area_px + found.specks[0].area_px == total
    assert np.hypot(*(np.array(small.outline) - (40, 170)).T) == pytest.approx(7.5, abs=0.6)


def test_the_edge_is_the_tissues_and_never_the_views():
    labels = 1 + (disc(150, 100, 20) | disc(200, 0, 10))
    labels[:, :60] = labels[:2] = 0
    whole, cut = measure(labels, (200, 100)).lesions
    assert (whole.edge_mm, whole.longest_mm, whole.area_mm2) == pytest.approx((7, 8, np.pi * 8), rel=0.03)
    assert (whole.cut_off, cut.cut_off) == (False, True)


def test_millimetres_are_not_made_up():
    (lesion,) = measure(1 + disc(99, 99, 9), None).lesions
    assert (lesion.area_px, lesion.area_mm2, lesion.longest_mm) == (disc(99, 99, 9).sum(), None, None)
    assert measure(0 * X).lesions == ()


@pytest.mark.parametrize("healthy", [False, True])
def test_drawn_labels_are_measured_as_drawn(healthy):
    tumour = disc(150, 100, 30) | (abs(Y - 90) < 2)
    labels = bl.Labels(2 * tumour + healthy * disc(40, 40, 10), NAMES if healthy else {2: "tumour"})
    (lesion,) = bl.measure_lesions(np.ones((2, *X.shape)), labels).lesions
    assert (lesion.class_name, lesion.area_px) == ("tumour", tumour.sum())


def test_classify_gives_sizes_and_a_map_with_its_scale(tmp_path):
    values, labels = toy(5)
    cube = sized(values[:, :, :45], (100, 200))
    write_cube(tmp_path / "a.hdr", cube.image, cube.frames())
    toy_model().save(tmp_path / "m")
    result = bandloom("classify", "a.hdr", "--model", "m", "--out", "map.tif", cwd=tmp_path)
    (lesion,) = result["lesions"]
    assert lesion["class"] == labels[0, 20]
    assert (lesion["area_mm2"], lesion["longest_mm"]) == pytest.approx((14.4, np.hypot(4.8, 3)), rel=0.03)
    bl.export_labels(bl.classify(tmp_path / "a.hdr", toy_model()), tmp_path / "exported.tif")
    for path in result["map"], tmp_path / "exported.tif":
        with tifffile.TiffFile(path) as tiff:
            assert tiff.pages[0].resolution == (50, 100)
        again = bl.measure_lesions(tmp_path / "a.hdr", path)
        assert json.loads(again.model_dump_json())["lesions"] == result["lesions"]


def test_a_derived_cube_keeps_its_subject_and_spares_its_file(tmp_path):
    cube = sized(toy(0)[0])
    write_cube(tmp_path / "a.hdr", cube.image, cube.frames(), subject="m7")
    derived = bl.smooth(bl.binned(tmp_path / "a.hdr", 2))
    bl.export_calibrated(derived, tmp_path / "b.hdr")
    assert bl.open(tmp_path / "b.hdr").facts()["Subject"] == "m7"
    with pytest.raises(bl.InputError):
        bl.export_calibrated(derived, tmp_path / "a.hdr", overwrite=True)


def test_a_figure_has_its_key_and_a_true_scale_bar(tmp_path):
    cube, labels = sized(np.float32([X, Y])), bl.Labels(1 + disc(99, 99, 30), {1: "healthy", 2: "<b>$x_$"})
    product = bl.Product(ProductHeader(name="depth", unit="mm"), np.where(X > 9, Y, np.nan))
    figure = bl.image_figure(cube, product, classes=labels, lesions=bl.measure_lesions(cube, labels))
    for ending, start in ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml"):
        bl.save_figure(figure, tmp_path / f"a.{ending}")
        assert (tmp_path / f"a.{ending}").read_bytes().startswith(start)
    assert {"depth (mm)", "5 mm", "<b>$x_$", "no value"} <= set(
        ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
    )
    assert figure.axes[0].artists[0].size_bar.get_children()[0].get_width() == 50


def test_spectra_are_drawn_with_their_spread(tmp_path):
    values, labels = toy(0)
    tifffile.imwrite(tmp_path / "labels.tif", np.uint8(labels * (X[:48, :60] < 15)))
    axes = bl.spectra_figure(sized(values), bl.read_regions(tmp_path / "labels.tif")).axes[0]
    own = values[:, :, :15]
    assert axes.lines[0].get_ydata() == pytest.approx(own.mean(axis=(1, 2)), rel=1e-4)
    top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(own[-1].mean() + own[-1].std(), rel=1e-3)
