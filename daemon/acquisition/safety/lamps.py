"""Each lamp's history, kept in the home, and the rules that follow from it."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue, TypeAdapter

from ....drivers.interfaces import Lamp
from ....protocols.base import FrozenModel
from ....protocols.errors import DamagedError, DeviceError, InputError
from ....protocols.rig import LampSpec
from ....protocols.rpc.status import Light
from ....protocols.scan import Uptime
from ....store.files import write_durably
from ..preflight.ages import recall, steady_time, uptime_at

NOTE_EVERY_S = 60.0
# Unwatched for longer, a lamp may have been put out and lit again.
UNWATCHED_S = 600.0
WORN = 0.9


class LampRecord(FrozenModel):
    """When a lamp was lit, put out and last seen, and its hours.

    Times are seconds since 1970: by the wall clock on disk, and `steady_time()` in memory.
    """

    lit_at: float | None = None
    out_at: float | None = None
    seen_at: float = 0.0
    hours: float = 0.0
    """Up to `seen_at`."""
    uptime: Uptime | None = None
    """At `seen_at`."""

    def shifted(self, seconds: float) -> "LampRecord":
        times = self.model_dump(include={"lit_at", "out_at", "seen_at"}, exclude_none=True)
        return self.replace(**{name: each + seconds for name, each in times.items()})

    def as_stored(self) -> "LampRecord":
        return self.shifted(time.time() - steady_time()).replace(uptime=uptime_at(self.seen_at))

    def as_recalled(self) -> "LampRecord":
        if (seen_at := recall(self.seen_at, self.uptime)) is None:
            # For all that is known it was just now, and also so long ago that it has not been watched.
            return self.shifted(steady_time() - self.seen_at).replace(seen_at=0.0)
        return self.shifted(seen_at - self.seen_at)


class LampBook:
    def __init__(self, home: Path) -> None:
        self._path = home / "lamps.json"
        self._format = TypeAdapter(dict[str, LampRecord])
        try:
            stored = self._format.validate_json(self._path.read_bytes() if self._path.exists() else "{}")
        except (OSError, ValueError):
            raise DamagedError(
                f"{self._path} is damaged: restore it, or delete it and set each lamp's hours again."
            ) from None
        self._records = {lamp: record.as_recalled() for lamp, record in stored.items()}

    def __getitem__(self, lamp: str) -> LampRecord:
        return self._records.get(lamp) or LampRecord()

    def note(self, lamp: str, **changes: float | None) -> None:
        record, now = self[lamp], steady_time()
        unseen_s = min(max(now - record.seen_at, 0), UNWATCHED_S)
        burnt_h = unseen_s / 3600 if record.lit_at is not None else 0
        self._records[lamp] = record.replace(**{"seen_at": now, "hours": record.hours + burnt_h, **changes})
        stored = {lamp: record.as_stored() for lamp, record in self._records.items()}
        try:
            write_durably(self._path, self._format.dump_json(stored, indent=1))
        except OSError as error:
            # A full disk must not stop a scan that goes elsewhere, or keep a lamp from being put out.
            logging.getLogger(__name__).warning("%s is out of date: %s", self._path, error)


class Lamps:
    """Switches and tracks the lamps. One without read-back is taken at the operator's word."""

    def __init__(self, specs: Mapping[str, LampSpec], supplies: Mapping[str, Lamp], home: Path) -> None:
        self._specs = specs
        self._supplies = supplies
        self._home = home
        self._sensing: set[str] = set()
        self._light: dict[str, Light] = {}
        """Whether each was last found lit, out, or neither for sure."""
        self._outputs: dict[str, Mapping[str, float]] = {}

    @cached_property
    def book(self) -> LampBook:
        return LampBook(self._home)

    def has_readback(self, lamp: str) -> bool:
        """Whether its supply would report a failure, as one that measures the lamp's power does."""
        return lamp in self._sensing

    def is_lit(self, lamp: str) -> bool:
        """Asks the supply, and brings the record up to date."""
        if self._specs[lamp].is_strobed:
            return True
        try:
            told = self._supplies[lamp].is_on()
        except DeviceError as error:
            error.device = lamp
            raise
        record, now = self.book[lamp], steady_time()
        if record.lit_at is not None and told is False:
            self.went_out(lamp)
        elif record.lit_at is not None and now - record.seen_at > UNWATCHED_S:
            self.book.note(lamp, lit_at=now if told else None)
        elif record.lit_at is None and told:
            self.book.note(lamp, lit_at=now)
        elif record.lit_at is not None and now - record.seen_at > NOTE_EVERY_S:
            self.book.note(lamp)
        is_lit = self.book[lamp].lit_at is not None
        is_out = told is False or self._light.get(lamp) == "closed"
        self._light[lamp] = "open" if is_lit else "closed" if is_out else "unknown"
        return is_lit

    def unshuttered_w_cm2(self) -> float:
        """Gives the irradiance of the lit lamps that no shutter stops, from any thread."""
        lit = (self._specs[lamp] for lamp, light in self._light.copy().items() if light == "open")
        return sum(spec.irradiance_mw_cm2 or 0 for spec in lit if spec.controller is None) / 1000

    def watch(self) -> None:
        """Polls the lit lamps during a long job, so that none counts as unwatched."""
        for lamp in list(self._supplies):
            if self.book[lamp].lit_at is not None and steady_time() - self.book[lamp].seen_at > NOTE_EVERY_S:
                with suppress(DeviceError):
                    self.is_lit(lamp)

    def went_out(self, lamp: str) -> None:
        self.book.note(lamp, lit_at=None, out_at=steady_time())

    def unready(self, lamp: str, warm: bool) -> str | None:
        """Says why a lamp cannot be used now."""
        if not self.is_lit(lamp):
            how = "switch it on and then " if self._specs[lamp].driver == "manual" else ""
            return f"Lamp '{lamp}' is not on: {how}set its `on` to true."
        if warm and (left := self._warm_up_left_s(lamp)):
            return f"Lamp '{lamp}' is warming up: wait {_minutes(left)} more."
        return None

    def output(self, lamp: str) -> Mapping[str, float]:
        """Gives whichever of `level` and `watts` its supply knows; asked once, until `forget_outputs`."""
        if lamp not in self._outputs:
            self._outputs[lamp] = self._supplies[lamp].readings()
            if "watts" in self._outputs[lamp]:
                self._sensing.add(lamp)
        return {name: value for name, value in self._outputs[lamp].items() if name in ("level", "watts")}

    def forget_outputs(self) -> None:
        self._outputs.clear()

    def light(self, lamp: str) -> None:
        if self.is_lit(lamp):
            return
        spec = self._specs[lamp]
        # For a hand-switched lamp this is news of what has been done, which no refusal would undo.
        if spec.driver != "manual":
            if left := self._restrike_left_s(lamp):
                raise InputError(f"{lamp}: it is too hot to be lit again: wait {_minutes(left)}.")
            hours = self._hours(lamp)
            if spec.rated_hours and hours >= spec.rated_hours:
                raise InputError(
                    f"{lamp}: it has burnt {hours:.0f} of its rated {spec.rated_hours:g} hours, "
                    "and may burst: change the bulb, then set its `hours` to 0."
                )
            try:
                self._supplies[lamp].switch(True)
            except DeviceError:
                self.went_out(lamp)  # A failed ignition is not tried again at once either.
                raise
        self.book.note(lamp, lit_at=steady_time())

    def put_out(self, lamp: str, emergency: bool = False) -> None:
        self._refuse_strobed(lamp)
        by_hand = self._specs[lamp].driver == "manual"
        if not (emergency or by_hand) and self.is_lit(lamp) and (left := self._burn_left_s(lamp)):
            raise InputError(
                f"{lamp}: short burns wear it, so leave it on for {_minutes(left)} more, "
                "or set its `emergency_off`."
            )
        if not by_hand:
            self._supplies[lamp].switch(False)
        if self.book[lamp].lit_at is not None:
            self.went_out(lamp)
        self._light[lamp] = "closed"

    def vouch(self, lamp: str, minutes: float) -> None:
        """Records the operator's word that it has been lit this long, as when lit before the daemon."""
        self._refuse_strobed(lamp)
        if not self.is_lit(lamp) and self._specs[lamp].driver != "manual":
            raise InputError(f"{lamp}: it is not on.")
        lit_at = steady_time() - 60 * minutes
        if lit_at < (self.book[lamp].out_at or -math.inf):
            raise InputError(f"{lamp}: it was out less than {minutes:g} min ago.")
        self.book.note(lamp, lit_at=lit_at)

    def readings(self, lamp: str) -> dict[str, JsonValue]:
        if (band := self._specs[lamp].band) and self._specs[lamp].is_strobed:
            return {"band_nm": band.centre_nm}
        on, told, rated = self.is_lit(lamp), self._supplies[lamp].readings(), self._specs[lamp].rated_hours
        hours = self._hours(lamp)
        return {
            **told,
            **({} if self._specs[lamp].controller else {"light": self._light[lamp]}),
            "on": on,
            "by_hand": self._specs[lamp].driver == "manual",
            "warm_up_left_s": math.ceil(self._warm_up_left_s(lamp)),
            "burn_left_s": math.ceil(self._burn_left_s(lamp)),
            "restrike_left_s": 0 if on else math.ceil(self._restrike_left_s(lamp)),
            "hours": round(hours, 2),
            "worn": bool(rated and hours >= WORN * rated),
        }

    def _refuse_strobed(self, lamp: str) -> None:
        if self._specs[lamp].is_strobed:
            raise InputError(f"{lamp}: it is lit only for its own frames, and needs no switching.")

    def _hours(self, lamp: str) -> float:
        counter = getattr(self._supplies[lamp], "hours", None)
        return max(self.book[lamp].hours, counter() if counter else 0.0)

    def _warm_up_left_s(self, lamp: str) -> float:
        return _left_s(self.book[lamp].lit_at, self._specs[lamp].times.warm_up_min)

    def _burn_left_s(self, lamp: str) -> float:
        return _left_s(self.book[lamp].lit_at, self._specs[lamp].times.min_burn_min)

    def _restrike_left_s(self, lamp: str) -> float:
        return _left_s(self.book[lamp].out_at, self._specs[lamp].times.restrike_min)


def _left_s(since: float | None, minutes: float) -> float:
    return 0.0 if since is None else max(since + 60 * minutes - steady_time(), 0.0)


def _minutes(seconds: float) -> str:
    return f"{math.ceil(seconds / 60)} min"
