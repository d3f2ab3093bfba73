"""The language that every other part shares: plain data, with no I/O."""
