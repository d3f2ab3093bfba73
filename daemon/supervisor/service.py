"""The supervisor: puts the daemon's parts together, and takes them apart in a safe order."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock

from ...pipeline.registry import check_options
from ...protocols.errors import BusyError, InputError
from ...protocols.home import Home
from ...protocols.plan import ADDABLE_STAGES
from ...protocols.rig import Rig
from ...protocols.rpc.status import Tls, WebSetup
from ..keyring import Keyring, private_folder
from .authenticator import Authenticator
from .broadcast import Broadcast
from .child_process import ChildProcess
from .handlers import Services, dispatch
from .server import CommandServer


@dataclass(frozen=True)
class Serving:
    """What a daemon offers beyond ZeroMQ on loopback. An address is a host and a port."""

    http: bool = False
    http_port: int = 0
    screen: bool = False
    listen: tuple[str, int] | None = None
    http_listen: tuple[str, int] | None = None
    tls: Tls | None = None

    def check(self, home: Home) -> None:
        if self.http_listen and not self.tls:
            raise InputError("HTTP on another address needs TLS: give `tls_certificate=` and `tls_key=`.")
        if (self.listen or self.http_listen) and not Keyring(home).keys():
            raise InputError(
                "Listening on another address needs a key for each client: run `bandloom keys add`."
            )


class Daemon:
    """Runs the supervisor. Entering starts all that needs no device; `connect` takes the rig and serves."""

    def __init__(self, rig: Rig, home: str | Path | None = None, serving: Serving | None = None) -> None:
        check_options(
            rig, rig.stage_options, "The rig", [name for name in ADDABLE_STAGES if name in rig.stage_options]
        )
        self.rig = rig
        self.home = Home.find(home)
        self._serving = serving or Serving()
        self._serving.check(self.home)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(lock_home(self.home))
            self._authenticator = Authenticator(self.home, self._serving.listen)
            stack.callback(self._authenticator.close)
            broadcast = Broadcast(self._authenticator)
            stack.callback(broadcast.close)
            server = CommandServer(
                self._authenticator, lambda command, call: dispatch(self.services, command, call)
            )
            stack.callback(server.close)
            self.services = Services(self.rig, self.home, self._authenticator.address, broadcast)
            stack.callback(self.services.workers.close)
            self._start_web(stack)
            stack.callback(self.services.dispatcher.watchdog.close)
            stack.callback(self.services.queue.close)
            self._stack = stack.pop_all()
        return self

    def connect(self) -> None:
        self.services.dispatcher.watchdog.start()
        if self._serving.http:
            # Now, while the children start: it would hold up the first spectrum, and any scan under way.
            from ...cubes.calibrated import warm_up

            warm_up()
        for child in (*self.services.workers.local.values(), *self.services.web.values()):
            child.wait_until_ready()
        self.services.queue.open()
        self._authenticator.open_to_clients()

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start_web(self, stack: ExitStack) -> None:
        serving = self._serving
        setup = WebSetup(home=str(self.home.root), address=self._authenticator.address)
        http = setup.replace(port=serving.http_port, listen=serving.http_listen, tls=serving.tls)
        servers = {"http": ("bandloom.daemon.http", http), "screen": ("bandloom.ui", setup)}
        for name, (module, its_setup) in servers.items():
            if getattr(serving, name):
                self.services.web[name] = ChildProcess(module, its_setup, self.home.logs / f"{name}.log")
                stack.callback(self.services.web[name].close)


def lock_home(home: Home) -> filelock.AcquireReturnProxy:
    """Takes the lock that gives a daemon, or a check, the rig."""
    try:
        return filelock.FileLock(private_folder(home) / "daemon.lock", thread_local=False).acquire(timeout=0)
    except filelock.Timeout:
        raise BusyError(
            f"A daemon is running for {home.root} already, or a check is: "
            "stop it, or for another rig set BANDLOOM_HOME to another folder."
        ) from None
