"""One suite of checks for each kind of device, the same for real and simulated ones."""
