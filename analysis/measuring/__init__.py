"""Measurements on stored cubes: spectral tools, sizes, figures and studies over time."""
