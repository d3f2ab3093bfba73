import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from ..protocols.errors import InputError
from . import options
from .output import Json, emit, note
from .watch import interrupt_on_termination


def serve(
    rig: Annotated[Path | None, typer.Argument(metavar="[RIG]", help="A TOML or JSON rig file.")] = None,
    sim: options.Sim = None,
    seed: options.Seed = None,
    scene: options.Scene = None,
    phantom: options.Phantom = None,
    size: options.Size = None,
    time_scale: options.TimeScale = None,
    as_json: Json = False,
) -> None:
    """Run the daemon until it is stopped."""
    from ..client import Client
    from ..daemon.supervisor.service import Daemon
    from ..store.settings import read_rig

    config = options.bench_config(sim, seed, scene, phantom, size, time_scale)
    if (rig is None) == (config is None):
        raise InputError("Give either a rig file or --sim.")
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if rig:
            stack.enter_context(Daemon(read_rig(rig))).connect()
        else:
            from ..hil.simulated import SimulatedRig

            note("Starting the simulated bench and taking its references.")
            stack.enter_context(SimulatedRig(config))
        with Client() as client:
            status = client.status()
        emit(
            as_json, status.model_dump(mode="json"), f"Rig '{status.rig}' is ready. Ctrl-C stops the daemon."
        )
        while True:
            time.sleep(3600)
