"""What the daemon's processes and its clients send each other."""
