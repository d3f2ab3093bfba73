"""Bandloom's own scans: OME-Zarr 0.5 with a journal. `docs/formats.md` describes the folder."""

from .layout import is_scan
from .reader import ScanCube, StoredScan
from .writer import ScanWriter

__all__ = ["ScanCube", "ScanWriter", "StoredScan", "is_scan"]
