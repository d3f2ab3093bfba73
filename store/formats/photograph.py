"""A colour photograph as PNG, JPEG or BMP: three bands, red, green and blue."""

from pathlib import Path

from ...protocols.errors import InputError
from .rasters import open_raster, read_window
from .source import ArraySource, Hints, Notes

UPRIGHT = ("0", "1")


def read(path: Path, hints: Hints) -> ArraySource:
    # Otherwise the rest of a JPEG that is cut short would be grey.
    with open_raster(
        path, ["PNG", "JPEG", "BMP"], "a photograph", GDAL_ERROR_ON_LIBJPEG_WARNING="YES"
    ) as file:
        if file.count < 3:
            raise InputError(f"{path} is not an RGB image. If it is one band of a cube, give its folder.")
        if file.tags().get("EXIF_Orientation", "1") not in UPRIGHT:
            raise InputError(
                f"{path} is marked as turned, which only some programs heed, so outlines might not fit it. "
                "Save it upright from an image editor, and draw on that."
            )
        values = read_window(file, (slice(0, 3), slice(0, file.height), slice(0, file.width)))
    return ArraySource(
        values.shape, "byx", values.dtype, lambda at: values[at].copy(), notes=Notes(colour=True)
    )
