"""Commands on stored cubes."""
