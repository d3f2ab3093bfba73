"""The processes that run a rig: supervisor, acquisition and stage hosts."""
