"""Sensors, and the cameras around them."""
