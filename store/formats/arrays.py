"""Bare arrays: NumPy's .npy and MATLAB's .mat."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from .notes import Notes
from .source import ArraySource, Hints, Window, choose, mapped, settle_axes
from .wavelengths import MAX_BANDS, to_nm

WAVELENGTH_NAMES = re.compile(r"wav.*|wl.*|wvl.*|lambdas?|bands?|band_?cent.*", re.IGNORECASE)
NUMERIC = re.compile(r"double|single|u?int\d+")


def read_npy(path: Path, hints: Hints) -> ArraySource:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    axes = settle_axes(path, array.shape, hints, None)
    order = slice(None, None, 1 if array.flags.c_contiguous else -1)
    shape = array.shape[order]
    return ArraySource(shape, axes[order], array.dtype, mapped(path, shape, array.dtype, array.offset))


def read_matlab(path: Path, hints: Hints) -> ArraySource:
    file = _MatlabFile(path)
    shapes = file.shapes
    # The unmixing literature keeps one spectrum a column, with the image's size beside it.
    size = [int(file.load(name).item()) for name in ("nRow", "nCol") if shapes.get(name) == (1, 1)]
    flat = {
        name
        for name, shape in shapes.items()
        if len(size) == len(shape) == 2 and shape[0] > 1 and shape[1] == size[0] * size[1]
    }
    notes = Notes.model_validate_json(file.text("bandloom")) if "bandloom" in file.names else None
    cubes = [name for name, shape in shapes.items() if len(shape) == 3 or name in flat]
    name = choose(path, cubes, hints.variable, "variable")
    shape = shapes[name]
    wavelengths = hints.wavelengths_nm or _wavelengths_nm(file, shape, hints.unit)
    if name in flat:
        source = file.source(name, (shape[0], *size), "byx")
    else:
        source = file.source(
            name, shape, settle_axes(path, shape, hints, wavelengths, "yxb" if notes else None)
        )
    source.wavelengths_nm, source.notes = wavelengths, notes or Notes()
    if shapes.get("pixel_size_um") == (1, 2):
        source.pixel_size_um = tuple(file.load("pixel_size_um").ravel().tolist())
    return source


def _wavelengths_nm(file: "_MatlabFile", cube: tuple[int, ...], unit: str | None) -> tuple[float, ...] | None:
    found = {
        name: wavelengths
        for name, shape in file.shapes.items()
        if WAVELENGTH_NAMES.fullmatch(name) and sorted(shape)[:-1] == [1] and max(shape) in cube
        if max(shape) <= MAX_BANDS
        if (wavelengths := to_nm(file.load(name).ravel(), unit or _unit_in(name)))
    }
    if len(set(found.values())) > 1:
        raise InputError(f"{file.path} has differing wavelengths in {', '.join(found)}: give --wavelengths.")
    return next(iter(found.values()), None)


def _unit_in(name: str) -> str | None:
    return "cm-1" if "number" in name.lower() else "nm" if name.endswith("_nm") else None


class _MatlabFile:
    """Version 7.3 is HDF5, and is read piece by piece; of older files a variable can only be read whole."""

    def __init__(self, path: Path) -> None:
        import h5py

        self.path = path
        self._hdf5: Any = h5py.File(path) if h5py.is_hdf5(path) else None
        if self._hdf5 is None:
            from scipy.io import whosmat

            listed = whosmat(path)
        else:
            listed = [
                (name, item.shape[::-1], np.bytes_(item.attrs.get("MATLAB_class", b"double")).decode())
                for name in self._hdf5
                if isinstance(self._hdf5.get(name, getlink=True), h5py.HardLink)
                if isinstance(item := self._hdf5[name], h5py.Dataset)
                and not (item.external or item.is_virtual)
            ]
        self.names = {name for name, _, _ in listed}
        self._classes = {name: kind for name, _, kind in listed}
        self.shapes = {name: tuple(shape) for name, shape, kind in listed if NUMERIC.fullmatch(kind)}

    def load(self, name: str) -> np.ndarray:
        if self._hdf5 is not None:
            return self._hdf5[name][()].T
        from scipy.io import loadmat

        return loadmat(self.path, variable_names=[name])[name]

    def text(self, name: str) -> str:
        stored = self.load(name).ravel()
        return str(stored[0]) if self._hdf5 is None else "".join(map(chr, stored))

    def source(self, name: str, shape: tuple[int, ...], axes: str) -> ArraySource:
        """MATLAB's first axis varies fastest, so the axes are stored in reverse."""
        dtype = np.dtype(self._classes[name]) if self._hdf5 is None else self._hdf5[name].dtype
        if self._hdf5 is not None and len(self.shapes[name]) == 3:
            return ArraySource(shape[::-1], axes[::-1], dtype, self._hdf5[name].__getitem__)
        whole: Callable[[], np.ndarray] = cache(lambda: self.load(name).T.reshape(shape[::-1]))

        def read(window: Window) -> np.ndarray:
            return whole()[window].astype(dtype, casting="same_kind")

        return ArraySource(shape[::-1], axes[::-1], dtype, read, strips=axes[::-1].index("b"))
