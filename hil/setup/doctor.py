"""Names what a rig would miss on this computer, without moving or igniting anything."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from ...daemon.supervisor.service import lock_home
from ...drivers.micromanager import installation
from ...drivers.micromanager.config import read_configuration
from ...drivers.micromanager.device import DeviceSource
from ...drivers.registry import driver_class, uses_micro_manager
from ...drivers.serial.discovery import system_ports
from ...drivers.serial.link import Link, port_key
from ...protocols.errors import BandloomError, BusyError
from ...protocols.home import Home
from ...protocols.rig import CameraSpec, Rig, SerialSpec, StageSpec
from ...store.settings import read_rig
from ..conformance.connections import SLOW_REPLY_MS
from ..mixing import sections, spec_of
from .latency import latency_timer_ms

# A scan of 226 bands of 1.4 megapixels takes 0.65 GB, and its white as much again.
TOO_LITTLE_GB, LITTLE_GB = 1.5, 20.0
ROLES = {CameraSpec: "Camera", SerialSpec: "Shutter", StageSpec: "Focus"}


class Diagnosis(NamedTuple):
    subject: str
    outcome: Literal["ok", "warning", "problem"]
    message: str


def doctor(rig: Rig | str | Path | None = None) -> list[Diagnosis]:
    """Looks at Micro-Manager, its adapters' libraries, the serial ports and the disk.

    Args:
        rig: A rig or its file, whose adapters and ports are looked at. Left out, every port is listed.
    """
    rig = rig if rig is None or isinstance(rig, Rig) else read_rig(rig)
    specs = {name: spec_of(rig, name) for name in sections(rig)} if rig else {}
    found: list[Diagnosis] = []
    adapters: dict[str, None] = {}
    ports = {spec.port: name for name, spec in specs.items() if getattr(spec, "port", None)}
    for name, spec in specs.items():
        found += _problem(name, partial(driver_class, name, spec))
        if uses_micro_manager(spec):
            found += _problem(name, partial(_note_needs, name, spec, adapters, ports))
    found.insert(0, _micro_manager(is_needed=bool(adapters) or not rig))
    if not installation.installation_problem():
        for adapter in adapters:
            problem = installation.adapter_problem(adapter)
            found.append(Diagnosis(adapter, "problem" if problem else "ok", f"{problem or 'It loads'}."))
    return [*found, *_ports(ports, list_all=not rig), _disk()]


def _problem(subject: str, attempt: Callable[[], object]) -> list[Diagnosis]:
    try:
        attempt()
    except BandloomError as error:
        return [Diagnosis(subject, "problem", str(error).removeprefix(f"{subject}: "))]
    return []


def _note_needs(name: str, spec: SerialSpec, adapters: dict[str, None], ports: dict[str, str]) -> None:
    source = DeviceSource.of(name, spec)
    if source.adapter:
        adapters[source.adapter] = None
    if not source.config:
        return
    config = read_configuration(source.config)
    presets = config.groups.get(str(spec.options.get("group")), {}).values()
    chosen = source.device or config.roles.get(ROLES.get(type(spec), ""), "")
    labels = [each.device for preset in presets for each in preset] or [chosen]
    if source.device:
        config.require(source.device)
    for label in labels:  # It grows by what each names.
        if entry := config.devices.get(label):
            labels += [each for each in (entry.hub, *config.named_by(label)) if each and each not in labels]
            if not entry.is_python:
                adapters[entry.adapter] = None
            if entry.adapter == "SerialManager":
                ports[entry.name] = name


def _micro_manager(is_needed: bool) -> Diagnosis:
    if problem := installation.installation_problem():
        return Diagnosis("Micro-Manager", "problem" if is_needed else "warning", f"{problem}.")
    files = installation.adapter_files()
    if installation.interface_of_folder() not in (None, installation.INTERFACE):
        return Diagnosis(
            "Micro-Manager",
            "problem" if is_needed else "warning",
            f"{installation.folder()} has device interface {installation.interface_of_folder()}. "
            f"{installation.HOW_TO_INSTALL}.",
        )
    told = f"{len(files)} adapters of device interface {installation.INTERFACE}, in {installation.folder()}."
    return Diagnosis("Micro-Manager", "ok", told)


def _ports(users: dict[str, str], list_all: bool) -> Iterator[Diagnosis]:
    present = system_ports()
    try:
        lock = lock_home(Home.find())
    except BusyError:
        yield Diagnosis("Ports", "warning", "A daemon or a check is running, so no port was opened.")
        return
    with lock:
        for port in present if list_all else users:
            # Opening may reset what is on a port, so only the rig's own are opened.
            problems = [] if list_all else _problem(port, partial(_open, port))
            timer_ms = None
            with suppress(OSError):
                timer_ms = latency_timer_ms(port_key(port))
            if problems:
                there = f" This computer has: {', '.join(present) or 'no serial ports'}."
                yield problems[0]._replace(message=f"For '{users[port]}': {problems[0].message}{there}")
            elif timer_ms and timer_ms > SLOW_REPLY_MS:
                slow = (
                    f"Its USB adapter holds each reply back for {timer_ms} ms: set its latency timer to 1 ms."
                )
                yield Diagnosis(port, "warning", slow)
            else:
                yield Diagnosis(
                    port, "ok", "It is there." if list_all else f"It is free for '{users[port]}'."
                )


def _open(port: str) -> None:
    with closing(Link(port, SerialSpec(driver="", port=port), (9600,))):
        pass


def _disk() -> Diagnosis:
    root = Home.find().root
    free_gb = shutil.disk_usage(next(each for each in (root, *root.parents) if each.exists())).free / 1e9
    told = f"{free_gb:.1f} GB are free for {root}."
    if free_gb >= LITTLE_GB:
        return Diagnosis("Disk", "ok", told)
    advice = "A full scan takes about 0.7 GB: make room, or set BANDLOOM_HOME to another disk."
    return Diagnosis("Disk", "problem" if free_gb < TOO_LITTLE_GB else "warning", f"{told} {advice}")
