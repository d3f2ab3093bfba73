"""Micro-Manager's core, without the side effects of importing pymmcore-plus."""

import contextlib
import logging
import os
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymmcore


@contextlib.contextmanager
def _logging_left_alone() -> Iterator[None]:
    """The import sets the root logger to DEBUG, and starts up to 800 MB of logs in the user's folder."""
    level = logging.getLogger().level
    # Of its switches, only this one keeps the log file from being made.
    switch = "PYTEST_RUNNING"
    was_set = switch in os.environ
    os.environ.setdefault(switch, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[switch]
        logging.getLogger().setLevel(level)
        logger = logging.getLogger("pymmcore-plus")
        for handler in list(logger.handlers):
            logger.removeHandler(handler)
            handler.close()
        logger.addHandler(logging.NullHandler())
        logger.propagate = False


with _logging_left_alone():
    from pymmcore_plus.experimental.unicore import UniMMCore


class Core(UniMMCore):
    """Makes Python cameras fail, and read out, as compiled adapters do."""

    def __init__(self) -> None:
        super().__init__()
        # Nothing here uses events, and their thread aborts the process if one comes while Python exits.
        pymmcore.CMMCore.registerCallback(self, None)  # pyright: ignore[reportArgumentType]
        # Drivers unload their own devices. The stock clean-up at exit would wait for ever on a hung one.
        for reference in weakref.getweakrefs(self):
            if isinstance(reference.__callback__, weakref.finalize):
                reference.__callback__.atexit = False

    def snapImage(self) -> None:
        # Or a snap that gives no frame would leave the previous one in its place.
        self._current_image_buffer = None
        super().snapImage()

    def getImage(self, *arguments: Any, **options: Any) -> np.ndarray:
        """A Python camera whose snap returns early ends its readout in a `finish_readout` method."""
        if finish_readout := getattr(self._py_camera(), "finish_readout", None):
            finish_readout()
        return super().getImage(*arguments, **options)

    def raise_failed_start(self) -> None:
        """The stock core only logs an error in a Python device's `initialize`."""
        for label in self._pydevices:
            if isinstance(outcome := self._pydevices[label]._initialized_, BaseException):
                raise outcome
