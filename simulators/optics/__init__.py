"""Lamps, filters and the image that they form."""
