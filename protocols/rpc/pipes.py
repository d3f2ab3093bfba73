"""The pipes that tie a child process to its parent."""

import os
from typing import BinaryIO


def take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves a child's pipes off standard input and output, and gives them in that order.

    On Windows, loading a DLL looks at the standard handles, and waits for ever behind a thread that is
    reading one. Vendors' libraries also print to standard output, which would garble the messages.
    """
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return from_parent, to_parent
