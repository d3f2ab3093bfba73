"""The commands over HTTP, in a process of its own. It is a client of the supervisor like any other."""
