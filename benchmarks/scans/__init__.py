"""Whole scans on the simulated bench, beside pymmcore-plus's MDA engine on the same devices."""
