"""Shutters, lamps and dose."""
