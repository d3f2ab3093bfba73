import io
import json
import zipfile

import numpy as np
import pytest

from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import InputError
from bandloom.protocols.models.model import Bands
from bandloom.store.model import load_model, model_from_bytes, model_to_bytes, save_model
from tests.toy_cubes import toy_model


def with_entry(name, data):
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(model_to_bytes(toy_model()))) as old,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for each in old.namelist():
            new.writestr(each, data if each == name else old.read(each))
    return out.getvalue()


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def test_a_model_comes_back_whole_and_is_never_replaced(tmp_path):
    save_model(toy_model(), tmp_path / "m")
    with pytest.raises(InputError, match="already exists"):
        save_model(toy_model("linear"), tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    assert loaded.header == toy_model().header
    np.testing.assert_equal(loaded.arrays, toy_model().arrays)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_changed_byte_is_refused_or_harmless():
    data = model_to_bytes(toy_model())
    refused = 0
    for place in [*range(0, len(data), len(data) // 60), *range(len(data) - 100, len(data))]:
        try:
            model = model_from_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        except InputError:
            refused += 1
        else:
            assert model_to_bytes(model) == data
    assert refused > 50


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("header.json", json.dumps({"format_version": 3, "new": 1}), "version 3.*upgrade"),
        ("header.json", "[]", "damaged"),
        ("0.sharpness.npy", npy(np.array([{}])), "not plain float32"),
        ("0.sharpness.npy", npy(np.float32([np.nan])), "not numbers"),
        ("0.projection.npy", npy(np.zeros((2, 2), np.float32)), "does not match"),
        ("0.projection.npy", 65 * 2**20, "larger than"),
    ],
    ids=["newer", "no header", "objects", "nan", "shape", "huge"],
)
def test_bad_files_are_refused_with_their_cause(name, data, message):
    with pytest.raises(InputError, match=message):
        model_from_bytes(with_entry(name, bytes(data) if isinstance(data, int) else data))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent"):
        load_model(tmp_path / "absent")


@pytest.mark.parametrize(
    ("trained", "given", "changes", "expected"),
    [
        ((500, 510), (510.02, 505, 500), {}, [2, 0]),
        ((500, 500), (500, 500), {}, [0, 1]),
        (None, None, {}, [0, 1]),
        ((500, 510), (500, 511), {}, "510 nm"),
        ((500, 510), None, {}, "unknown"),
        (None, (500, 510), {}, "unknown"),
        (None, None, {"shape": (3, 4, 4)}, "3 bands"),
        ((500, 510), (500, 510), {"mode": "fluorescence"}, "fluorescence"),
        ((500, 510), (500, 510), {"sweep": "lines"}, [0, 1]),
    ],
)
def test_which_images_fit(trained, given, changes, expected):
    bands = Bands(wavelengths_nm=trained, band_count=2, mode=None)
    image = ImageDescription(name="a", shape=(len(given or "ab"), 4, 4), dtype="uint16", wavelengths_nm=given)
    if isinstance(expected, list):
        assert bands.band_indices(image) == expected
    else:
        with pytest.raises(InputError, match=expected):
            bands.check_fits(image.replace(**changes))
