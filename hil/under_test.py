"""The rig behind the pytest plugin's fixtures, kept from test to test while its ports' owner is the same."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import Any, Literal

from ..client import Client
from ..daemon.supervisor.service import Daemon
from ..daemon.termination import interrupt_on_termination
from ..drivers.registry import connect
from ..simulators.bench import Bench
from .conformance.session import Session
from .conformance.suite import Case, cases
from .mixing import ReadyRig, RigChoice, spec_of
from .simulated import SimulatedRig

Owner = Literal["daemon", "checks", "nobody"]


class RigUnderTest:
    ready: ReadyRig
    client: Client
    session: Session

    def __init__(self, choice: RigChoice, may_move: bool) -> None:
        self.choice, self.may_move = choice, may_move
        self._owner: Owner | None = None
        self._stack = ExitStack()

    def use(self, owner: Owner) -> None:
        if owner == self._owner:
            return
        self.close()
        with ExitStack() as stack:
            if owner == "daemon":
                self._start_daemon(stack)
            else:
                self.ready = stack.enter_context(self.choice.ready())
            if owner == "checks":
                self.session = stack.enter_context(Session(self.ready, lambda question: self.may_move))
            self._owner, self._stack = owner, stack.pop_all()

    @contextmanager
    def devices(self) -> Iterator[Callable[[str], Any]]:
        rig = self.ready.rig
        with interrupt_on_termination(), ExitStack() as others, ExitStack() as first:

            @cache
            def device(name: str) -> Any:
                spec = spec_of(rig, name)
                driver = connect(name, spec)
                if name not in rig.controllers:
                    return others.enter_context(closing(driver))
                # Connecting anew closes every shutter, and is done before a camera's closing can hang.
                first.callback(lambda: connect(name, spec).close())
                return first.enter_context(closing(driver))

            yield device

    def tidy(self) -> None:
        """Resets the rig, so that no test leaves a scan or a fault to the next."""
        bench = self.ready.bench
        is_busy = self._owner == "daemon" and ((now := self.client.status()).state != "idle" or now.queued)
        if is_busy or (bench and bench.has_lasting_harm):
            self.close()
        elif bench:
            bench.clear_faults()
            bench.set_room_light(bench.config.room_light)

    def close(self) -> None:
        self._owner = None
        self._stack.close()

    def _start_daemon(self, stack: ExitStack) -> None:
        choice = self.choice
        if choice.sim is None:
            assert choice.file
            daemon = stack.enter_context(Daemon(choice.file))
            daemon.connect()
            self.ready = ReadyRig(choice.file, daemon.home, choice.real)
            self.client = stack.enter_context(Client(daemon.home.root))
            return
        home = stack.enter_context(choice.home())
        # A real device does nothing to the bench's light, so a mixed rig's references would be false.
        references = [] if choice.real else None
        simulated = stack.enter_context(SimulatedRig(choice.sim, home.root, references, choice.mix))
        self.ready = ReadyRig(simulated.rig, home, choice.real, simulated.bench)
        self.client = simulated.client


def cases_of(choice: RigChoice) -> list[Case]:
    if choice.file and not choice.sim:
        return cases(choice.file)
    with Bench(choice.sim) as bench:
        return cases(choice.mix(bench.rig()))
