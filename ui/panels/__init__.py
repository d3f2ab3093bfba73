"""One module for each panel of the screen."""

from collections.abc import Callable

Go = Callable[[str], None]
"""Opens the panel of that name."""
