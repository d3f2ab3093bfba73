"""Micro-Manager's core, without the side effects of importing pymmcore-plus."""

import contextlib
import logging
import math
import os
import re
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymmcore

from ...protocols.errors import InputError


@contextlib.contextmanager
def _logging_left_alone() -> Iterator[None]:
    """Keeps the import of pymmcore-plus from changing logging.

    The import sets the root logger to DEBUG, and starts up to 800 MB of logs in the user's folder.
    """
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
    from pymmcore_plus import DeviceType as DeviceType
    from pymmcore_plus import PropertyType
    from pymmcore_plus import find_micromanager as find_micromanager
    from pymmcore_plus._discovery import discover_mm as discover_mm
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
        """Gives the snapped frame.

        A Python camera whose snap returns early ends its readout in a `finish_readout` method.
        """
        if finish_readout := getattr(self._py_camera(), "finish_readout", None):
            finish_readout()
        return super().getImage(*arguments, **options)

    def choose_camera(self, label: str) -> None:
        if self.getCameraDevice() != label:
            self.setCameraDevice("")  # Or a Python camera would stay chosen over a compiled one.
            self.setCameraDevice(label)

    def raise_failed_start(self, label: str) -> None:
        """Raises the error from a Python device's `initialize`, which the stock core only logs."""
        if label in self._pydevices and isinstance(error := self._pydevices[label]._initialized_, Exception):
            raise error


def require_property(core: Any, label: str, name: str) -> None:
    if not core.hasProperty(label, name):
        known = ", ".join(core.getDevicePropertyNames(label))
        raise InputError(f"'{label}' has no property '{name}' (known: {known}).")


def set_property(core: Any, label: str, name: str, value: str | float) -> None:
    """Sets it in the device's own spelling: some pad their values, and Python devices do not parse text."""
    require_property(core, label, name)
    allowed = core.getAllowedPropertyValues(label, name) or ()
    spelled = next((each for each in allowed if same(each, value)), value)
    is_whole = re.fullmatch(r"-?\d+(\.0)?", str(spelled))
    if is_whole and core.getPropertyType(label, name) == PropertyType.Integer:
        spelled = int(float(spelled))
    choices = f" (allowed: {', '.join(map(str, allowed))})" if allowed else ""
    with refusing(f"{name} = {value}{choices}"):
        core.setProperty(label, name, spelled)


@contextlib.contextmanager
def refusing(setting: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"it refuses {setting}: {one_line(error)}.") from error


def same(actual: object, wanted: object) -> bool:
    try:
        # Micro-Manager keeps four decimals.
        return math.isclose(float(str(actual)), float(str(wanted)), abs_tol=1e-4)
    except ValueError:
        return str(actual).strip() == str(wanted).strip()


def one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
