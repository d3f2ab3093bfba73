"""The process that owns the devices and takes the frames."""
