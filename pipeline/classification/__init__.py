"""The steps of a trained pixel model, which the classify stage and training both run."""
