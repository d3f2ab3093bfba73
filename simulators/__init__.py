"""A simulated bench: firmware behind ports, cameras, optics and scenes."""
