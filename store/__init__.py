"""Scans, references, labels and models on disk, and other programs' formats."""
