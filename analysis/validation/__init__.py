"""Cross-validation by subject."""
