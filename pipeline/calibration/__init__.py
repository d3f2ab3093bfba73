"""The parts of calibration that depend on the sensor."""
