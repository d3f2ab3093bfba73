"""Devices that Micro-Manager drives."""
