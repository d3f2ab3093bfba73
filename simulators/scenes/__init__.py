"""What lies under the lens, and how it moves."""
