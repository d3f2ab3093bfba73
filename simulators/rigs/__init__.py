"""One module for each simulated rig: its devices, and the light that reaches its cameras."""
