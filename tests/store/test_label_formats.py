"""Labels as other programs save them."""

import json

import numpy as np
import pytest
import scipy.io
import spectral.io.envi
import tifffile
from PIL import Image

from bandloom.protocols.errors import InputError
from bandloom.store.labels import read_label_set, read_labels, read_regions

VALUES = np.zeros((8, 10), np.uint8)
VALUES[1:3, 1:4], VALUES[4:7, 5:9] = 1, 2
NAMED, NUMBERED = {1: "normal", 2: "tumour"}, {1: "1", 2: "2"}
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nnormal:128,0,0::\ntumour:0,128,0::\n"


def stack(count):
    planes = np.zeros((count, *VALUES.shape), np.int32)
    planes[0], planes[-1] = VALUES * (VALUES == 1), VALUES
    return planes


def cvat(path, image):
    path.parent.mkdir(exist_ok=True)
    (path.parent.parent / "labelmap.txt").write_text(LABELMAP)
    image.save(path)


def indexed():
    image = Image.fromarray(np.array([0, 2, 1], np.uint8)[VALUES])
    image.putpalette(COLOURS[[0, 2, 1]].ravel().tolist())
    return image


def labelme(path, **more):
    shapes = [
        {"label": "normal", "points": [[4, 3], [1, 1]], "shape_type": "rectangle"},
        {"label": "tumour", "points": [[5, 4], [9, 4], [9, 7], [5, 7]]},
        {"label": "needle", "points": [[0, 0], [9, 0], [9, 3]], "shape_type": "linestrip"},
    ]
    path.write_text(json.dumps({"shapes": shapes, "imageHeight": 8, "imageWidth": 10} | more))


def box(name, left, top, right, bottom, *children):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    properties = {"childObjects": children} | ({"classification": {"name": name}} if name else {})
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": properties,
    }


def nested(path):
    root = {"type": "Feature", "geometry": None, "properties": {"objectType": "root"}}
    tumour = box("tumour", 5, 4, 9, 7, box(None, 6, 5, 7, 6))
    root["properties"]["childObjects"] = [box(None, 0, 0, 10, 8, box("normal", 1, 1, 4, 3), tumour)]
    path.write_text(json.dumps(root))


def classification(path, names=("Unclassified", "normal", "tumour")):
    spectral.io.envi.save_classification(str(path), VALUES, class_names=list(names), force=True)


WRITTEN = {
    "gt.hdr": (classification, NAMED),
    "gt.mat": (lambda path: scipy.io.savemat(path, {"gt": VALUES * 1.0, "cube": stack(3), "n": 2}), NUMBERED),
    "struct.mat": (lambda path: scipy.io.savemat(path, {"s": {"gt": VALUES}}), NUMBERED),
    "gt.npy": (lambda path: np.save(path, np.asfortranarray(VALUES)), NUMBERED),
    "deep.npy": (lambda path: np.save(path, VALUES[..., None]), NUMBERED),
    "stack.npy": (lambda path: np.save(path, stack(6)), NUMBERED),
    "gt.npz": (lambda path: np.savez_compressed(path, gt=VALUES, wl=[500, 600]), NUMBERED),
    "napari.tif": (lambda path: tifffile.imwrite(path, stack(6), compression="zlib"), NUMBERED),
    "napari3.tif": (
        lambda path: tifffile.imwrite(path, stack(3), photometric="rgb", planarconfig="separate"),
        NUMBERED,
    ),
    "SegmentationClass/rgb.png": (lambda path: cvat(path, Image.fromarray(COLOURS[VALUES])), NAMED),
    "SegmentationClass/indexed.png": (lambda path: cvat(path, indexed()), NAMED),
    "SegmentationClass/grey.png": (lambda path: cvat(path, Image.fromarray(VALUES)), NAMED),
    "labelme.json": (labelme, NAMED),
    "nested.geojson": (nested, NAMED),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_every_format_gives_the_same_labels(tmp_path, name):
    write, names = WRITTEN[name]
    write(tmp_path / name)
    labels = read_labels(tmp_path / name, VALUES.shape)
    np.testing.assert_array_equal(labels.values, VALUES)
    assert labels.names == names


def test_names_beside_each_image_decide_over_its_numbers(tmp_path):
    for folder, names, values in [("a", "normal\ntumour", VALUES), ("b", "Tumour\nnormal", (3 - VALUES) % 3)]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "label_names.txt").write_text(f"_background_\n{names}\n")
        Image.fromarray(values).save(tmp_path / folder / "label.png")
    for classes in (None, NAMED):
        for labels in read_label_set([(tmp_path / each / "label.png", None) for each in "ab"], None, classes):
            np.testing.assert_array_equal(labels.values, VALUES)


def test_a_void_is_neither_a_class_nor_background(tmp_path):
    path, values = tmp_path / "a.png", VALUES.copy()
    values[3] = 255
    Image.fromarray(values).save(path)
    np.testing.assert_array_equal(read_labels(path, background=3).values == 0, values == 255)
    assert [each.name for each in read_regions(path)] == ["1", "2"]
    assert read_labels(path, classes={255: "fat"}).names[255] == "fat"
    for greys, expected in [((0, 255, 255), [255]), ((0, 128, 255), [128, 255])]:
        Image.fromarray(np.array(greys, np.uint8)[VALUES]).save(path)
        assert list(read_labels(path).names) == expected


def test_what_is_ambiguous_is_refused(tmp_path):
    scipy.io.savemat(tmp_path / "two.mat", {"a": VALUES, "b": VALUES > 1})
    np.save(tmp_path / "turned.npy", VALUES.T)
    np.save(tmp_path / "one-hot.npy", [VALUES == 1, VALUES == 2])
    labelme(tmp_path / "large.json", imageWidth=20)
    classification(tmp_path / "zero.hdr", ("fat", "normal", "tumour"))
    cvat(tmp_path / "SegmentationClass/a.png", Image.fromarray(COLOURS[VALUES] // 2))
    for name, message in [
        ("two.mat", "two.mat:NAME"),
        ("turned.npy", "8 x 10 pixels"),
        ("one-hot.npy", "stack of masks"),
        ("large.json", "drawn on 20 x 8"),
        ("zero.hdr", "value 0 'fat'"),
        ("SegmentationClass/a.png", "colour 0,64,0"),
    ]:
        with pytest.raises(InputError, match=message):
            read_labels(tmp_path / name, VALUES.shape)
    np.testing.assert_array_equal(read_labels(tmp_path / "two.mat:b").values, VALUES > 1)
