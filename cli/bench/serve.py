"""Commands that serve until stopped (daemon, stage host, simulated device), and the daemon's keys."""

import os
import time
from contextlib import ExitStack, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ...protocols.errors import InputError, NoDaemonError
from .. import options
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, note
from .control import connect

# An order to end that reaches another thread does not wake a sleeping one.
WAKE_S = 0.05
REMOTE = "Other machines, with keys from `bandloom keys`"
RETRY_S = 1.0


@takes_cube
@options.takes_bench
def serve(
    rig: Annotated[Path | None, typer.Argument(metavar="[RIG]", help="A TOML or JSON rig file.")] = None,
    http_port: Annotated[
        int, typer.Option(min=0, max=65535, help="On loopback; any free port if left out.")
    ] = 0,
    screen: Annotated[bool, typer.Option(help="Serve the bench screen.")] = True,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="ZeroMQ, on three ports in a row.", rich_help_panel=REMOTE),
    ] = None,
    http_listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="HTTPS.", rich_help_panel=REMOTE)
    ] = None,
    tls_certificate: Annotated[
        Path | None, typer.Option(exists=True, help="PEM.", rich_help_panel=REMOTE)
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(exists=True, help="PEM.", rich_help_panel=REMOTE)] = None,
    stage: options.Stages = None,
    as_json: Json = False,
    *,
    bench: dict[str, Any],
    cube_options: CubeOptions,
) -> None:
    """Run the daemon until it is stopped."""
    from ...client.endpoint import LocalEndpoint, split_address
    from ...daemon.supervisor.service import Daemon, Serving
    from ...protocols.home import Home
    from ...protocols.rpc.status import Tls
    from ...store.settings import read_rig

    config = options.bench_config(**bench, cube_options=cube_options)
    if stage and not config:
        raise InputError("--stage goes with --sim: a real rig names its stages in its file.")
    if (rig is None) == (config is None):
        raise InputError("Give either a rig file or --sim.")
    serving = Serving(
        http=True,
        http_port=http_port,
        screen=screen,
        listen=split_address(listen) if listen else None,
        http_listen=split_address(http_listen) if http_listen else None,
        tls=Tls(certificate=str(tls_certificate), key=str(tls_key)) if tls_certificate and tls_key else None,
    )
    serving.check(Home.find())
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if rig:
            stack.enter_context(Daemon(read_rig(rig), serving=serving)).connect()
        else:
            from ...hil.simulated import SimulatedRig

            note("Starting the simulated bench and taking its references.")
            stack.enter_context(SimulatedRig(config, serving=serving, stages=stage or ()))
        with connect(endpoint=LocalEndpoint(Home.find())) as client:
            status = client.status()
        where = f"\nThe bench screen is at {status.url}" if status.url else ""
        ready = f"Rig '{status.rig}' is ready. Ctrl-C stops the daemon.{where}"
        emit(as_json, status.model_dump(mode="json"), ready)
        while True:
            time.sleep(WAKE_S)


def host(
    rig: Annotated[Path, typer.Argument(metavar="RIG", help="A copy of the rig file: only it names code.")],
    name: Annotated[str, typer.Argument(help="Which of its hosts to run.")],
) -> None:
    """Run one of the rig's stage hosts here, for the daemon at BANDLOOM_ADDRESS."""
    from ...daemon.host.host import StageHost
    from ...pipeline.runner import warm_up
    from ...store.settings import read_rig

    hosts = read_rig(rig).stage_hosts
    warm_up()
    with suppress(KeyboardInterrupt), connect() as client:
        stage_host = StageHost(name, hosts, client)
        note(f"Host '{name}' is ready. Ctrl-C stops it.")
        while True:
            try:
                stage_host.serve()
            except NoDaemonError:
                time.sleep(RETRY_S)


def sim(
    device: Annotated[
        str, typer.Argument(metavar="DEVICE", help="varispec, kurios, zaber, optosigma, oriel or lambda.")
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Option("--option", metavar="NAME=JSON", help="A simulator's argument, such as axes=2."),
    ] = None,
    tcp: Annotated[bool, typer.Option("--tcp", help="Use a loopback TCP port, as on Windows.")] = False,
    as_json: Json = False,
) -> None:
    """Serve one simulated device on a pseudo-terminal, until stopped."""
    from ...simulators.firmware.catalogue import make_device
    from ...simulators.ports import SocketPort, TerminalPort

    if not all("=" in option for option in arguments or ()):
        raise InputError("--option takes a name and a value, such as axes=2.")
    firmware, baud = make_device(device, dict(option.split("=", 1) for option in arguments or ()))
    port_class = SocketPort if tcp or os.name != "posix" else TerminalPort
    with port_class(firmware, baud=baud) as port, suppress(KeyboardInterrupt):
        emit(as_json, {"port": port.url, "device": device, "baud": baud}, port.url)
        while True:
            time.sleep(3600)


class Action(StrEnum):
    add = "add"
    list = "list"
    remove = "remove"


def keys(
    action: Annotated[Action, typer.Argument()] = Action.list,
    name: Annotated[str | None, typer.Argument(help="The client's name.")] = None,
    out: Annotated[Path | None, typer.Option(help="The new key's file; NAME.key if left out.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It may look, but not command.")] = False,
    as_json: Json = False,
) -> None:
    """Make, list and remove the keys of clients on other machines."""
    from ...daemon.keyring import Keyring
    from ...protocols.home import Home

    keyring = Keyring(Home.find())
    if action == Action.list:
        known = {key.name: "read-only" if key.read_only else "full" for key in keyring.keys()}  # noqa: SIM118
        return emit(as_json, {"keys": known}, known or "There are no keys.")
    if name is None:
        raise InputError(f"Name the key: `bandloom keys {action} NAME`.")
    if action == Action.remove:
        keyring.remove(name)
        return emit(as_json, {"removed": name}, f"Key '{name}' is removed.")
    out = out or Path(f"{name}.key")
    keyring.add(name, out, read_only)
    advice = f"Move {out} to the client's machine, and set BANDLOOM_KEY to it there."
    emit(as_json, {"key": out.absolute()}, advice)
