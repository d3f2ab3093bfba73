"""Rig and plan files: TOML or JSON."""

import json
import tomllib
from pathlib import Path
from typing import Any

from ..protocols.errors import InputError
from ..protocols.plan import Plan
from ..protocols.rig import Rig

MAX_BYTES = 1 << 20


def read_plan(path: str | Path) -> Plan:
    return Plan.parse(_read(Path(path)), str(path))


def read_rig(path: str | Path) -> Rig:
    """A camera's `config` is found relative to the rig file."""
    rig = Rig.parse(_read(Path(path)), str(path))
    folder = Path(path).absolute().parent
    cameras = {
        name: camera.replace(config=camera.config and str(folder / camera.config))
        for name, camera in rig.cameras.items()
    }
    return rig.replace(cameras=cameras)


def _read(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the {MAX_BYTES >> 20} MB that a rig or plan may be.")
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it with that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from None
