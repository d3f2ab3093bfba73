"""Chooses the few bands that tell two classes apart, and says honestly how well they do."""
