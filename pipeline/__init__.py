"""Everything that is applied to data, a frame at a time."""
