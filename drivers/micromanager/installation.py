"""Finds Micro-Manager on this computer, and says why an adapter does not load."""

import ctypes
import os
import sys
from pathlib import Path

import pymmcore

from .core import discover_mm, find_micromanager

INTERFACE = int(pymmcore.__version__.split(".")[3])
HOW_TO_INSTALL = (
    f"Run `mmcore install`, or set MICROMANAGER_PATH to a Micro-Manager with device interface {INTERFACE}"
)


def folder() -> Path | None:
    """The folder whose adapters are used."""
    return Path(found) if (found := find_micromanager()) else None


def adapter_files() -> dict[str, Path]:
    files = sorted(found.glob("*mmgr_dal_*")) if (found := folder()) else []
    return {file.name.partition("mmgr_dal_")[2].partition(".")[0]: file for file in files}


def interface_of_folder() -> int | None:
    """Gives the device interface version of the adapters' folder: that of the first adapter that loads."""
    return next((each.device_interface for each in discover_mm() if each.path == folder()), None)


def installation_problem() -> str | None:
    if (named := os.environ.get("MICROMANAGER_PATH")) and not Path(named).is_dir():
        return f"MICROMANAGER_PATH names {named}, which is no folder"
    if adapter_files():
        return None
    if found := folder():
        return f"{found} holds no Micro-Manager adapters. {HOW_TO_INSTALL}"
    for other in discover_mm():
        return f"{other.path} has device interface {other.device_interface}. {HOW_TO_INSTALL}"
    return f"Micro-Manager is not installed. {HOW_TO_INSTALL}"


def adapter_problem(adapter: str) -> str | None:
    """Loads the adapter's library, but none of its devices."""
    if problem := installation_problem():
        return f"adapter '{adapter}' cannot be loaded: {problem}"
    if not (file := adapter_files().get(adapter)):
        return f"{folder()} has no adapter '{adapter}'. Check its spelling, or install Micro-Manager in full"
    try:
        # With this mode Windows looks along PATH for what the library needs, as it does for the core.
        interface = ctypes.CDLL(str(file), winmode=0 if sys.platform == "win32" else None)
        version = interface.GetDeviceInterfaceVersion()
    except OSError as error:
        return (
            f"adapter '{adapter}' is there, but it or a library that it needs does not load ({error}). "
            f"Install the device maker's 64-bit driver, or copy its libraries to {file.parent}"
        )
    except AttributeError:
        return f"{file} is no Micro-Manager adapter"
    if version != INTERFACE:
        return f"adapter '{adapter}' has device interface {version}, not {INTERFACE}. {HOW_TO_INSTALL}"
    return None
