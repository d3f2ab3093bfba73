"""When each liquid-crystal filter was last initialised, which shifts it against earlier references."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue, TypeAdapter

from ...store.files import write_durably

# From the VariSpec's manual.
DUE_AFTER_H, DUE_AFTER_C = 8.0, 3.0


class Initialisation(NamedTuple):
    time: float
    temperature_c: float


_FILE = TypeAdapter(dict[str, Initialisation])


class Initialisations:
    """Records when each filter was initialised, and at what temperature.

    It serves filters whose driver has `initialise` and `temperature_c`; any other has nothing to tell.
    """

    def __init__(self, home: Path) -> None:
        self._path = home / "initialisations.json"
        self._done: dict[str, Initialisation] = {}
        self._first_seen: dict[str, Initialisation] = {}
        with suppress(OSError, ValueError):  # Without it, references that name one no longer fit.
            self._done = _FILE.validate_json(self._path.read_bytes())

    def initialise(self, tunable: Any) -> None:
        # Noted first, since one that fails half way may have shifted it too.
        self._done[tunable.identity] = Initialisation(time.time(), tunable.temperature_c())
        write_durably(self._path, _FILE.dump_json(self._done))
        tunable.initialise()

    def conditions(self, tunable: Any) -> dict[str, str]:
        """What a white must share with a scan."""
        if not (last := tunable and self._done.get(tunable.identity)):
            return {}
        return {
            "filter's initialisation": datetime.fromtimestamp(last.time, UTC).isoformat(" ", "milliseconds")
        }

    def readings(self, tunable: Any) -> dict[str, JsonValue]:
        """Gives a filter's temperature, and whether it is due to be initialised.

        For a filter that initialised itself at power-up, this counts from when it was first seen.
        """
        if not hasattr(tunable, "initialise"):
            return {}
        now = Initialisation(time.time(), tunable.temperature_c())
        last = self._done.get(tunable.identity) or self._first_seen.setdefault(tunable.identity, now)
        is_old = now.time - last.time > DUE_AFTER_H * 3600
        is_due = is_old or abs(now.temperature_c - last.temperature_c) >= DUE_AFTER_C
        return {"temperature_c": now.temperature_c, "initialise_due": is_due}
