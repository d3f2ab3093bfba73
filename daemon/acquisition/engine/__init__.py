"""Runs a plan's events on the devices, and records the frames."""
