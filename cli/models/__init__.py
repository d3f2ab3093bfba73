"""Commands that train, apply and validate models."""
