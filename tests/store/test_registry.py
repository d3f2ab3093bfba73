"""A format is one file and one line."""

import numpy as np
import pytest

from bandloom.protocols.errors import InputError
from bandloom.store.cubes import open_cube
from bandloom.store.formats import registry
from bandloom.store.formats.export import write_cube

ONE_FILE = """
import numpy as np
from bandloom.store.formats.source import ArraySource

def read(path, hints):
    with np.load(path) as file:
        values, nm = file["values"], tuple(file["nm"].tolist())
    return ArraySource(values.shape, "byx", values.dtype, values.__getitem__, wavelengths_nm=nm)

def write(cube, path):
    with path.open("wb") as file:
        np.savez(file, values=list(cube.bands()), nm=cube.image.wavelengths_nm)
"""


def test_a_new_format_is_read_written_and_listed(tmp_path, monkeypatch):
    (tmp_path / "toy_format.py").write_text(ONE_FILE)
    monkeypatch.syspath_prepend(tmp_path)
    one_line = registry.Format("Toy", "toy_format", (".toy",), writes=(".toy",))
    monkeypatch.setattr(registry, "FORMATS", [one_line, *registry.FORMATS])
    values = np.arange(24, dtype="f4").reshape(2, 3, 4)
    np.save(tmp_path / "cube.npy", values)
    cube = open_cube(tmp_path / "cube.npy", wavelengths=[500, 600])

    write_cube(tmp_path / "cube.TOY", cube.image, cube.frames())

    again = open_cube(tmp_path / "cube.TOY")
    assert again.image.wavelengths_nm == (500, 600)
    assert np.array_equal([frame.pixels for frame in again.frames()], values)
    (tmp_path / "damaged.toy").write_text("?")
    with pytest.raises(InputError, match=r"damaged\.toy cannot be read as Toy"):
        open_cube(tmp_path / "damaged.toy")
    with pytest.raises(InputError, match=r"none of the formats.*Toy \(\.toy\), .*TIFF"):
        open_cube(tmp_path / "toy_format.py")
    with pytest.raises(InputError, match=r"no ending.*Toy \(\.toy\), TIFF"):
        write_cube(tmp_path / "cube.xyz", cube.image, cube.frames())
