"""Oxygen saturation and other tissue parameters from reflectance, by inverting light transport."""
