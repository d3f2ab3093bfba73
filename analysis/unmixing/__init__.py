"""Splits a cube into components, each with a spectrum and a map."""
