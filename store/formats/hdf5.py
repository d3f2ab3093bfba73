"""HDF5 and NetCDF. Version 4 of NetCDF is HDF5; scipy reads the older ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import NamedArray, as_text, cube_among
from .source import ArraySource, Hints

# What NetCDF-4 calls a dimension that has no values.
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
NETCDF_FILL = {"f": 9.969209968386869e36, "d": 9.969209968386869e36}
# Holds the chunks that neighbouring pieces share.
CACHE_BYTES = 128 << 20


def read(path: Path, hints: Hints) -> ArraySource:
    import h5py

    if not h5py.is_hdf5(path):
        return cube_among(path, _classic_variables(path), hints)
    file = h5py.File(path, rdcc_nbytes=CACHE_BYTES, rdcc_nslots=10007)
    arrays = {
        name: NamedArray(
            each.shape,
            each.dtype,
            each.__getitem__,
            _unwritten(each) | _attributes(each),
            _dimensions(each),
            each.chunks,
        )
        for name, each in datasets_in(file).items()
        if not as_text(each.attrs.get("NAME")).startswith(BARE_DIMENSION)
    }
    return cube_among(path, arrays, hints, _attributes(file))


def datasets_in(file: Any) -> dict[str, Any]:
    """Finds a file's datasets, by their paths.

    Those whose values lie in other files are left out, as links are.
    """
    import h5py

    found = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not (item.external or item.is_virtual):
            found[name] = item

    file.visititems(visit)
    return found


def _unwritten(dataset: Any) -> dict[str, Any]:
    """Gives what a part that was never written reads as, which NetCDF does not state unless it was chosen."""
    is_number = dataset.dtype.kind in "iuf" and dataset.dtype.itemsize > 1
    return {"_FillValue": dataset.fillvalue} if is_number and dataset.fillvalue else {}


def _attributes(item: Any) -> dict[str, Any]:
    return {key: item.attrs[key] for key in item.attrs if key not in ("DIMENSION_LIST", "REFERENCE_LIST")}


def _dimensions(dataset: Any) -> list[str]:
    """Names a dataset's axes by labels, by dimension scales, or by an attribute such as `axes = "yxc"`."""
    stated = dataset.attrs.get("axes", dataset.attrs.get("dims", ""))
    names = (
        list(map(as_text, stated))
        if isinstance(stated, np.ndarray)
        else as_text(stated).replace(",", " ").split()
    )
    names = list(names[0]) if len(names) == 1 else names
    if len(names) == dataset.ndim:
        return names
    return [each.label or (each[0].name.rpartition("/")[2] if len(each) else "") for each in dataset.dims]


def _classic_variables(path: Path) -> dict[str, NamedArray]:
    with path.open("rb") as file:
        if file.read(4) not in (b"CDF\1", b"CDF\2"):
            raise ValueError("it is neither HDF5 nor NetCDF 3 or 4")

    def read_part(name: str, index: Any) -> np.ndarray:
        # It is mapped anew each time, so that the pages read do not pile up in memory.
        with _classic(path) as variables:
            return np.array(variables[name].data[index])

    with _classic(path) as variables:
        return {
            name: NamedArray(
                each.shape,
                each.data.dtype,
                partial(read_part, name),
                {"_FillValue": NETCDF_FILL.get(each.typecode(), ())} | each._attributes,
                each.dimensions,
            )
            for name, each in variables.items()
        }


@contextmanager
def _classic(path: Path) -> Iterator[dict[str, Any]]:
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=True) as file:
        try:
            yield file.variables
        finally:
            # scipy warns on closing while anything still refers to the mapped values.
            file.variables.clear()
