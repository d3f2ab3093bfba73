"""A process that runs stages on the frames of each scan. It is a client like any other."""
