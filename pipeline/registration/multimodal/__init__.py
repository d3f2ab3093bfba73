"""Affine transforms between pictures that need not look alike: other light, another camera."""
