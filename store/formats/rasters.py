"""Reads other programs' image files through GDAL."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError


@contextlib.contextmanager
def open_raster(
    path: Path,
    formats: list[str],
    what: str,
    served: tuple[str, Callable[..., Any]] | None = None,
    **settings: Any,
) -> Iterator[Any]:
    """Opens a file in one of GDAL's named formats. A failure, also while reading, is an `InputError`.

    `served` is a name for GDAL to open instead, and the function that gives it that file and its companions.
    """
    import rasterio
    from rasterio.errors import NotGeoreferencedWarning, RasterioError
    from rasterio.io import DatasetReader

    # A stale .aux.xml beside the file must not override it, and nothing is read twice from a cache.
    # GDAL's faster way to read a PNG does not notice that the file is cut short.
    fixed = {"GDAL_PAM_ENABLED": "NO", "GDAL_CACHEMAX": 32 << 20, "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO"}
    try:
        with rasterio.Env(**fixed, **settings):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NotGeoreferencedWarning)
                if served:
                    dataset = rasterio.open(served[0], driver=formats[0], opener=served[1])
                else:
                    dataset = DatasetReader(str(path.absolute()), driver=formats)
            with dataset:
                yield dataset
    except RasterioError as error:
        raise InputError(f"{path} cannot be read as {what}: {error.__cause__ or error}") from None


def read_window(dataset: Any, window: tuple[slice, ...], by_pixel: bool = False) -> np.ndarray:
    """Reads a window as bands, rows, columns.

    With `by_pixel` they lie in memory as in such a file, which spares a shuffle.
    """
    bands, rows, columns = (part.stop - part.start for part in window)
    out = np.empty((rows, columns, bands), dataset.dtypes[0]).transpose(2, 0, 1) if by_pixel else None
    indexes = list(range(window[0].start + 1, window[0].stop + 1))
    return dataset.read(indexes, out=out, window=tuple((part.start, part.stop) for part in window[1:]))
