"""Verdicts for outlined regions, from the colour images of a scan."""
