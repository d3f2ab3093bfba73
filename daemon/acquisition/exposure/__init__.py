"""Metering and auto-exposure."""
