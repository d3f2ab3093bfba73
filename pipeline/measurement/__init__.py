"""Measurements on maps and spectra, the same for live and stored data."""
