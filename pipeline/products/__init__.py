"""Stages whose result is an image to keep."""
