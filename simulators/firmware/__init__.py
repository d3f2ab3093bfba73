"""Devices imitated byte by byte, from their published protocols."""
