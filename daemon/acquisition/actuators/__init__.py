"""What events move: a file for each kind of device."""
