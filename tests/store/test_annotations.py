import json

import numpy as np
import pytest
import roifile
import tifffile
from matplotlib.path import Path as Polygon

from bandloom.protocols.errors import InputError
from bandloom.store.labels import Labels, read_label_set, read_labels, read_regions
from bandloom.store.labels.outlines import write_outlines
from tests.shared_data import shared

SHAPE = (8, 10)


def box(name, left, top, right, bottom, /, **properties):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    properties |= {"classification": {"name": name}} if name else {}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": properties,
    }


def save(path, *features):
    path.write_text(json.dumps(features), encoding="utf-16")
    return path


def test_class_names_decide_the_values_across_files(tmp_path):
    one = save(tmp_path / "1.geojson", box("Tumour", 0, 0, 2, 2))
    two = save(tmp_path / "2.geojson", box("tumour", 0, 0, 2, 2), box("fat", 4, 4, 6, 6))
    for background, names in [
        ("Normal", {1: "fat", 2: "Normal", 3: "Tumour"}),
        ("1", {1: "1", 2: "fat", 3: "Tumour"}),
    ]:
        first, second = read_label_set([(one, SHAPE), (two, SHAPE)], background)
        assert second.names == names
        assert first.values[0, 0] == second.values[1, 1] == 3
        assert names[first.values[7, 9]] == background


def test_images_join_annotations_once_their_numbers_are_named(tmp_path):
    drawn = save(tmp_path / "1.geojson", box("tumour", 0, 0, 2, 2))
    for white in (1, 255):
        tifffile.imwrite(tmp_path / f"{white}.tif", np.eye(*SHAPE, dtype="u1") * white)
    masks = read_label_set([(tmp_path / "1.tif", SHAPE), (tmp_path / "255.tif", SHAPE)], "normal")
    assert masks[0].names == masks[1].names == {1: "1", 2: "normal"}
    files = [(drawn, SHAPE), (tmp_path / "255.tif", SHAPE)]
    with pytest.raises(InputError, match="`classes="):
        read_label_set(files)
    assert [each.names for each in read_label_set(files, classes={255: "tumour"})] == [{255: "tumour"}] * 2


def test_a_nested_outline_wins_and_an_overlap_is_unlabelled(tmp_path):
    boxes = box("a", 1, 0, 2, 1), box("b", 0, 0, 5, 1), box("c", 4, 0, 7, 1), box("Ignore*", 8, 0, 9, 1)
    labels = read_labels(save(tmp_path / "a.geojson", *boxes), SHAPE, "d")
    assert labels.values[0].tolist() == [2, 1, 2, 2, 0, 3, 3, 4, 0, 4]


def test_regions_keep_their_names_and_the_normal_mark(tmp_path):
    boxes = box("a", 0, 0, 2, 2), box("a", 3, 0, 4, 1), box("b", 5, 5, 8, 8, name="cheek", normal=True)
    path = save(tmp_path / "a.geojson", *boxes)
    found = [(each.name, each.class_name, each.mask(SHAPE).sum(), each.normal) for each in read_regions(path)]
    assert found == [("a 1", "a", 4, False), ("a 2", "a", 1, False), ("cheek", "b", 9, True)]
    assert [each.normal for each in read_regions(path, SHAPE, normal="A 2")] == [False, True, False]
    tifffile.imwrite(tmp_path / "a.tif", read_labels(path, SHAPE).values)
    patches = read_regions(tmp_path / "a.tif", SHAPE, normal="b", classes={1: "a", 2: "b"})
    assert [(each.name, each.normal) for each in patches] == [("a 1", False), ("a 2", False), ("b", True)]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([{"type": "Point", "coordinates": [1, 1]}], "encloses no area"),
        ([box("a", 1, 1, 1, 5)], "encloses no area"),
        ([box("a", 20, 20, 30, 30)], "'a' lies outside"),
        ([box("a", 0, 0, 2, 2), box(None, 3, 3, 5, 5)], "has no class"),
        ([{"shapes": []}], "not GeoJSON"),
    ],
)
def test_faulty_annotations_are_refused(tmp_path, features, message):
    with pytest.raises(InputError, match=message):
        read_labels(save(tmp_path / "a.geojson", *features), SHAPE, "rest")


@pytest.mark.parametrize(("ending", "classes"), [("geojson", [0, 3, 7]), ("zip", [0, 3, 7]), ("roi", [0, 7])])
def test_outlines_read_back_exactly(tmp_path, ending, classes):
    values = np.random.default_rng(1).choice(classes, (14, 17))
    values[2:9, 2:9], values[4:6, 4:6] = 7, classes[-2]
    names = {value: name for value, name in {3: "../fat-1", 7: "=Tumör"}.items() if value in classes}
    write_outlines(Labels(values, names), tmp_path / f"a.{ending}")
    back = read_labels(tmp_path / f"a.{ending}", values.shape)
    assert back.names == names
    np.testing.assert_array_equal(back.values, values)


def enclosed(rings, window):
    y, x = np.mgrid[window]
    centres = np.stack([x.ravel(), y.ravel()], axis=1) + np.array([0.5 + 1e-6, 0.5])
    return (sum(Polygon(ring).contains_points(centres) for ring in rings) % 2 == 1).reshape(x.shape)


def test_real_imagej_rois():
    for path in shared("annotations/imagej").iterdir():
        if "line" in path.stem or "point" in path.stem:
            with pytest.raises(InputError, match="encloses no area"):
                read_labels(path, (200, 300))
            continue
        rois = roifile.roiread(path)
        rois = rois if isinstance(rois, list) else [rois]
        for roi, region in zip(rois, read_regions(path, (600, 600)), strict=True):
            if roi.roitype.name == "OVAL":
                y, x = np.mgrid[region.window] + 0.5
                across = (2 * x - roi.left - roi.right) / (roi.right - roi.left)
                expected = np.hypot(across, (2 * y - roi.top - roi.bottom) / (roi.bottom - roi.top)) <= 1
            else:
                expected = enclosed(roi.coordinates(multi=True), region.window)
            np.testing.assert_array_equal(region.inside, expected, path.name)


@pytest.mark.parametrize("name", ["TD_01_verysmall_mIF", "Single_cells", "polygon"])
def test_real_qupath_files(name):
    path = shared(f"annotations/qupath/{name}.geojson")
    content = json.loads(path.read_text())
    features = content.get("features", [{"geometry": content, "properties": {}}])
    features = [each for each in features if "Polygon" in each["geometry"]["type"]]
    for feature, region in zip(features, read_regions(path), strict=True):
        geometry = feature["geometry"]
        polygons = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
        outer_less_holes = (
            (-1 if hole else 1) * abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
            for rings in polygons
            for hole, (x, y) in enumerate(map(np.transpose, rings))
        )
        area = sum(outer_less_holes)
        assert region.inside.sum() == pytest.approx(area, abs=area**0.5)
        if "classification" in feature["properties"]:
            assert region.class_name == feature["properties"]["classification"]["name"]


def test_an_accent_stored_in_two_ways_is_one_class(tmp_path):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[x, 0], [x + 2, 0], [x + 2, 2], [x, 2]]]},
            "properties": {"classification": name},
        }
        for x, name in ((0, "Tum\u00f6r"), (4, "Tumo\u0308r"))
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    assert read_labels(tmp_path / "a.geojson").names == {1: "Tum\u00f6r"}
