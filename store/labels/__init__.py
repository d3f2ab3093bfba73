"""Which class each pixel belongs to: label images and arrays, masks, and outlines."""

from .classes import Labels, parse_classes, read_label_set, read_labels
from .marks import LabelRegion
from .regions import read_regions, regions_of

__all__ = [
    "LabelRegion",
    "Labels",
    "parse_classes",
    "read_label_set",
    "read_labels",
    "read_regions",
    "regions_of",
]
