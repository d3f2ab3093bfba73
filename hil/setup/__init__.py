"""Sets a rig up: what this computer has, and the rig file that follows from it."""
