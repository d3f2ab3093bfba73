"""Other programs' cubes. Each format's module gives a `Source`, which `ForeignCube` hands out as frames."""
