"""Trained models as plain data."""
