"""The steps of training a pixel model."""
