"""Measures and undoes the motion between the bands of one image."""
