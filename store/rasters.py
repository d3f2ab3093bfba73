"""Reads other programs' image files through GDAL."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..protocols.errors import InputError


@contextlib.contextmanager
def open_raster(path: Path, formats: list[str], what: str, **settings: Any) -> Iterator[Any]:
    """Opens a file in one of GDAL's named formats. A failure, also while reading, is an `InputError`."""
    import rasterio
    from rasterio.errors import NotGeoreferencedWarning, RasterioError
    from rasterio.io import DatasetReader

    try:
        # A stale .aux.xml beside the file must not override it, and nothing is read twice from a cache.
        with rasterio.Env(GDAL_PAM_ENABLED="NO", GDAL_CACHEMAX=32 << 20, **settings):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NotGeoreferencedWarning)
                dataset = DatasetReader(str(path.absolute()), driver=formats)
            with dataset:
                yield dataset
    except RasterioError as error:
        raise InputError(f"{path} cannot be read as {what}: {error.__cause__ or error}") from None
