"""The process that answers clients, starts the others, and closes the light when they cannot."""
