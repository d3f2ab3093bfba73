import numpy as np
import pytest
import tifffile
from PIL import Image

from bandloom.protocols.errors import InputError
from bandloom.store.labels import read_labels
from tests.shared_data import shared

VALUES = np.array([[0, 1, 1], [7, 7, 0]], "u1")


def palette():
    image = Image.fromarray(VALUES)
    image.putpalette([255, 255, 255, 200, 0, 0] + [0, 90, 200] * 6)
    return image


@pytest.mark.parametrize(("ending", "options"), [("png", {}), ("tif", {"compression": "tiff_lzw"})])
@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.fromarray(VALUES), VALUES),
        (Image.fromarray(VALUES).convert("RGB"), VALUES),
        (Image.fromarray(VALUES).convert("RGBA"), VALUES),
        (Image.fromarray(np.dstack([VALUES, (VALUES != 7).astype("u1") * 255])), VALUES == 1),
        (Image.fromarray(VALUES * np.uint16(1000)), VALUES * np.uint16(1000)),
        (Image.fromarray(VALUES > 0), VALUES > 0),
        (palette(), VALUES),
    ],
)
def test_images_as_editors_save_them(tmp_path, image, expected, ending, options):
    image.save(tmp_path / f"labels.{ending}", **options)
    assert np.array_equal(read_labels(tmp_path / f"labels.{ending}", (2, 3)).values, expected)


@pytest.mark.parametrize("dtype", ["i8", "u4", "f4"])
def test_names_and_background(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "labels.tif", VALUES.astype(dtype))
    assert read_labels(tmp_path / "labels.tif").names == {1: "1", 7: "7"}
    labels = read_labels(tmp_path / "labels.tif", background=300)
    assert labels.values.tolist() == [[300, 1, 1], [7, 7, 300]]
    assert list(labels.names) == [1, 7, 300]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (VALUES.T, "is 2 x 3 pixels, but the cube is 3 x 2"),
        (VALUES / 2, "not whole numbers"),
        (np.where(VALUES, VALUES, np.nan), "not whole numbers"),
        (VALUES.astype("i2") - 1, "from -1 to 6"),
        (VALUES * 0, "labels no pixel"),
        (np.dstack([VALUES, VALUES, VALUES * 0]), "colour image"),
        (np.stack([VALUES] * 4 + [VALUES * 2]), "stack whose images give a pixel different classes"),
    ],
)
def test_what_is_no_label_image_is_refused(tmp_path, values, message):
    photometric = "rgb" if values.shape == (2, 3, 3) else "minisblack"
    tifffile.imwrite(tmp_path / "labels.tif", values, photometric=photometric)
    with pytest.raises(InputError, match=f"labels.tif .*{message}"):
        read_labels(tmp_path / "labels.tif", (2, 3))


@pytest.mark.parametrize("ending", ["png", "tif"])
def test_a_cut_file_is_refused(tmp_path, ending):
    path = tmp_path / f"labels.{ending}"
    Image.fromarray(np.random.default_rng(0).integers(0, 9, (64, 64), "u1")).save(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read"):
        read_labels(path)


def test_lossy_and_missing_files_are_refused(tmp_path):
    Image.fromarray(VALUES).save(tmp_path / "labels.jpg")
    Image.fromarray(VALUES).save(tmp_path / "labels.tif", compression="jpeg")
    for name, message in [
        ("labels.jpg", "TIFF or PNG"),
        ("labels.tif", "JPEG"),
        ("absent.png", "not a file"),
    ]:
        with pytest.raises(InputError, match=message):
            read_labels(tmp_path / name)


def test_a_real_16_bit_png():
    path = shared("cave-chart-and-stuffed-toy/chart_and_stuffed_toy_ms_01.png")
    with Image.open(path) as image:
        assert np.array_equal(read_labels(path).values, np.asarray(image))
