"""Testing with hardware, or simulators, in the loop."""
