"""Which rig is under test: a real one, a simulated one, or a simulated one with some real devices."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..daemon.acquisition.safety.lamps import LampBook
from ..daemon.supervisor.service import lock_home
from ..protocols.errors import InputError
from ..protocols.home import Home
from ..protocols.rig import Rig
from ..simulators.bench import Bench, BenchConfig
from ..store.settings import read_rig
from .simulated import warm_lamps

SECTIONS = ("controllers", "lamps", "filters", "stages", "cameras")
# What a device is connected to stays as on the bench, whose names the rest of the rig uses.
_LINKS = {"cameras": ("filter", "spectrograph", "triggers_filter"), "lamps": ("controller", "shutter")}


def sections(rig: Rig) -> dict[str, str]:
    """Each device's section of the rig file, by its name."""
    return {name: section for section in SECTIONS for name in getattr(rig, section)}


def spec_of(rig: Rig, name: str) -> Any:
    if name == "holder" and rig.holder:
        return rig.holder
    if name not in (found := sections(rig)):
        raise InputError(f"Rig '{rig.name}' has no device '{name}'; it has {', '.join(found)}.")
    return getattr(rig, found[name])[name]


@dataclass(frozen=True)
class ReadyRig:
    rig: Rig
    home: Home
    """Holds its lamps' history."""
    real: dict[str, str]
    """The real devices: each one's name in the user's rig file, by its name in `rig`."""
    bench: Bench | None = None


@dataclass(frozen=True)
class RigChoice:
    file: Rig | None = None
    sim: BenchConfig | None = None
    real: dict[str, str] = field(default_factory=dict)
    """As in `ReadyRig`."""

    @classmethod
    def of(cls, path: str | Path | None, sim: BenchConfig | None, real: Sequence[str] = ()) -> Self:
        """Chooses a real, simulated or mixed rig.

        Each of `real` is `NAME`, or `BENCH_NAME=FILE_NAME` where the two differ.
        """
        if bool(real) != bool(path and sim) or not (path or sim):
            raise InputError(
                "Give a rig file or a simulated rig; or both, and name the devices that are real."
            )
        file = read_rig(path) if path else None
        names = [*sections(file), "holder"] if file and not sim else ",".join(real).split(",")
        pairs = (name.partition("=") for name in names if name.strip())
        return cls(file, sim, {ours.strip(): (theirs or ours).strip() for ours, _, theirs in pairs})

    def mix(self, simulated: Rig) -> Rig:
        """The bench's rig, with the real devices in the places of its own."""
        if self.file is None:
            return simulated
        parts = {section: dict(getattr(simulated, section)) for section in (*SECTIONS, "wheels")}
        for ours, theirs in self.real.items():
            own, real = spec_of(simulated, ours), spec_of(self.file, theirs)
            section = sections(simulated).get(ours)
            if section is None or section != sections(self.file).get(theirs):
                raise InputError(f"'{theirs}' cannot stand in for the bench's '{ours}': it is another kind.")
            links = {link: getattr(own, link) for link in _LINKS.get(section, ())}
            if section == "lamps" and own.controller in self.real:
                del links["shutter"]
            parts[section][ours] = real.replace(**links)
            if section == "controllers":
                parts["wheels"] = {
                    name: wheel for name, wheel in parts["wheels"].items() if wheel.controller != ours
                } | {
                    name: wheel.replace(controller=ours)
                    for name, wheel in self.file.wheels.items()
                    if wheel.controller == theirs
                }
        return simulated.replace(name=f"{simulated.name} with real {', '.join(self.real)}", **parts)

    @contextmanager
    def home(self) -> Iterator[Home]:
        """Keeps daemons off the real devices, and the bench's lamps out of the real lamps' history."""
        own = Home.find()
        with ExitStack() as stack:
            if self.real:
                stack.enter_context(lock_home(own))
            if self.sim is None:
                yield own
                return
            folder = tempfile.TemporaryDirectory(prefix="bandloom-", ignore_cleanup_errors=True)
            private = Home(Path(stack.enter_context(folder)))
            for ours, theirs in self.real.items():
                if self.file and theirs in self.file.lamps:
                    _copy_history(own, theirs, private, ours)
                    stack.callback(_copy_history, private, ours, own, theirs)
            yield private

    @contextmanager
    def ready(self) -> Iterator[ReadyRig]:
        """Starts the bench, if there is one. No real device is touched."""
        with ExitStack() as stack:
            home = stack.enter_context(self.home())
            if self.sim is None:
                assert self.file
                yield ReadyRig(self.file, home, self.real)
                return
            bench = stack.enter_context(Bench(self.sim))
            own = bench.rig()
            rig = self.mix(own)
            warm_lamps(rig, own, home)
            yield ReadyRig(rig, home, self.real, bench)


def _copy_history(source: Home, lamp: str, target: Home, name: str) -> None:
    LampBook(target.root).note(name, **dict(LampBook(source.root)[lamp]))
