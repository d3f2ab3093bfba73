"""The supervisor: puts the daemon's parts together, and takes them apart in a safe order."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock

from ...protocols.errors import BusyError, InputError
from ...protocols.home import Home
from ...protocols.rig import Rig
from ...protocols.rpc.children import Tls, WebSetup
from ..keyring import Keyring, private_folder
from ..messages import Setup
from .authenticator import Authenticator
from .broadcast import Broadcast
from .catalogue import ScanCatalogue
from .child_process import ChildProcess
from .dispatcher import Dispatcher
from .handlers import Services, dispatch
from .jobs import Jobs
from .queue import ScanQueue
from .server import CommandServer
from .worker_pool import WorkerPool


@dataclass(frozen=True)
class Serving:
    """What a daemon offers beyond ZeroMQ on loopback. An address is a host and a port."""

    http: bool = False
    http_port: int = 0
    screen: str | None = None
    """The module that serves the bench screen."""
    listen: tuple[str, int] | None = None
    http_listen: tuple[str, int] | None = None
    tls: Tls | None = None

    def check(self, home: Home) -> None:
        if self.http_listen and not self.tls:
            raise InputError("HTTP on another address needs TLS: give --tls-certificate and --tls-key.")
        if (self.listen or self.http_listen) and not Keyring(home).keys():
            raise InputError(
                "Listening on another address needs a key for each client: run `bandloom keys add`."
            )


class Daemon:
    """Entering starts all that needs no device; `connect` then takes the rig and lets clients in."""

    def __init__(self, rig: Rig, home: str | Path | None = None, serving: Serving | None = None) -> None:
        self.rig = rig
        self.home = Home.find(home)
        self._serving = serving or Serving()
        self._serving.check(self.home)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(lock_home(self.home))
            self._gate = Authenticator(self.home, self._serving.listen)
            stack.callback(self._gate.close)
            broadcast = Broadcast(self._gate)
            stack.callback(broadcast.close)
            server = CommandServer(self._gate, lambda command, call: dispatch(self.parts, command, call))
            stack.callback(server.close)
            address, hosts = self._gate.address, self.rig.stage_hosts
            jobs = Jobs(broadcast, hosts)
            orders = Dispatcher(
                Setup(rig=self.rig, home=str(self.home.root), address=address), jobs, broadcast
            )
            library = ScanCatalogue(self.home)
            queue = ScanQueue(self.home, jobs, library, orders.run)
            staff = WorkerPool(hosts, address, self.home, jobs)
            stack.callback(staff.close)
            self.parts = Services(self.rig, self.home, orders, jobs, queue, staff, library, broadcast)
            self._start_web(stack)
            stack.callback(orders.keeper.close)
            stack.callback(queue.close)
            self._stack = stack.pop_all()
        return self

    def connect(self) -> None:
        self.parts.orders.keeper.start()
        if self._serving.http:
            # Now, while the children start: it would hold up the first spectrum, and any scan under way.
            from ...pipeline.calibrate import warm_up

            warm_up()
        for helper in (*self.parts.staff.local.values(), *self.parts.web.values()):
            helper.wait_until_ready()
        self.parts.queue.open()
        self._gate.open_to_clients()

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start_web(self, stack: ExitStack) -> None:
        serving = self._serving
        setup = WebSetup(home=str(self.home.root), address=self._gate.address)
        http = setup.replace(port=serving.http_port, listen=serving.http_listen, tls=serving.tls)
        for name, module, its_setup in (
            ("http", "bandloom.daemon.http" if serving.http else None, http),
            ("screen", serving.screen, setup),
        ):
            if module:
                self.parts.web[name] = ChildProcess(module, its_setup, self.home.logs / f"{name}.log")
                stack.callback(self.parts.web[name].close)


def lock_home(home: Home) -> filelock.AcquireReturnProxy:
    """Whoever holds this has the rig: a daemon, or a check."""
    try:
        return filelock.FileLock(private_folder(home) / "daemon.lock", thread_local=False).acquire(timeout=0)
    except filelock.Timeout:
        raise BusyError(
            f"A daemon is running for {home.root} already, or a check is: "
            "stop it, or for another rig set BANDLOOM_HOME to another folder."
        ) from None
