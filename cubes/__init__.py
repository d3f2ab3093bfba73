"""Calibrated values of stored images, for the daemon and for analysis alike."""
