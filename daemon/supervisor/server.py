"""The command port. Slow commands run on worker threads, so status and abort are always heard."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import zmq

from ...protocols import wire
from ...protocols.base import Frozen
from ...protocols.commands import COMMANDS, Abort, Command, GetStatus, Request, Snap
from ...protocols.errors import BandloomError, BusyError, DeniedError, InputError
from .gate import Caller, Gate
from .rate import RateLimit

REMEMBERED_REPLIES = 1024
REMEMBERED_SNAPS = 8
MOST_WAITING = 256


@dataclass(frozen=True)
class Call:
    """What came with a command."""

    caller: Caller
    arrays: wire.Arrays = ()
    asked: float = field(default_factory=time.perf_counter)


Result = Frozen | tuple[Frozen, wire.Arrays]
Handle = Callable[[Command[Any], Call], Result]


class CommandServer:
    def __init__(self, gate: Gate, handle: Handle) -> None:
        self._handle = handle
        self._gate = gate
        self._rate = RateLimit()
        self._router = gate.listen("commands", zmq.ROUTER, wire.MAX_PART_BYTES)
        self._finished = gate.context.socket(zmq.PULL)
        self._finished.bind("inproc://replies")
        self._replies = gate.context.socket(zmq.PUSH)
        self._replies.linger = 0
        self._replies.connect("inproc://replies")
        self._replying = threading.Lock()
        self._readers = ThreadPoolExecutor(4, "read")
        self._writers = ThreadPoolExecutor(4, "write")
        # In order, so that an older map never follows a newer one, and behind no command that waits for it.
        self._results = ThreadPoolExecutor(1, "results")
        self._aborter = ThreadPoolExecutor(1, "abort")
        self._room = threading.BoundedSemaphore(MOST_WAITING)
        self._once: OrderedDict[tuple[str, str, str], Future[list[Any]]] = OrderedDict()
        threading.Thread(target=self._serve, name="commands", daemon=True).start()

    def close(self) -> None:
        for pool in (self._readers, self._writers, self._results, self._aborter):
            pool.shutdown(cancel_futures=True)
        with self._replying:
            self._replies.close()

    def _serve(self) -> None:
        poller = zmq.Poller()
        poller.register(self._router, zmq.POLLIN)
        poller.register(self._finished, zmq.POLLIN)
        with self._router, self._finished, suppress(zmq.ContextTerminated):
            while True:
                for socket, _ in poller.poll():
                    parts = socket.recv_multipart(copy=False)
                    if socket is self._finished:
                        self._router.send_multipart(parts, copy=False)
                    elif len(parts) > 2 and not len(parts[1]):
                        self._receive([parts[0].bytes, b""], parts[2:])
                    else:
                        self._receive([parts[0].bytes], parts[1:])

    def _receive(self, envelope: list[bytes], parts: Sequence[zmq.Frame]) -> None:
        request_id = ""
        try:
            body, arrays = wire.decode(parts)
            request = Request.parse(body, "request")
            request_id = request.id
            caller = self._gate.caller(str(parts[0].get("User-Id")), request.on_behalf_of)
            if request.command != Abort.command:
                self._rate.admit(envelope[0] if caller.is_owner else caller.name)
            if request.command not in COMMANDS:
                raise InputError(f"There is no command '{request.command}'; there are {', '.join(COMMANDS)}.")
            command = COMMANDS[request.command].parse(request.arguments, request.command)
            if command.writes and caller.read_only:
                raise DeniedError(
                    f"Key '{caller.name}' is read-only, and '{request.command}' changes things."
                )
            if isinstance(command, GetStatus):
                reply = self._answer(request_id, command, Call(caller))
            else:
                future = self._start(request_id, command, Call(caller, arrays))
                future.add_done_callback(lambda done: self._send_later(envelope, done))
                return
        except Exception as error:
            reply = _failure(request_id, error)
        self._router.send_multipart([*envelope, *reply], copy=False)

    def _start(self, request_id: str, command: Command[Any], call: Call) -> Future[list[Any]]:
        key = call.caller.name, command.command, request_id
        if key in self._once:
            return self._once[key]
        if isinstance(command, Abort):
            future = self._aborter.submit(self._answer, request_id, command, call)
        elif self._room.acquire(blocking=False):
            writers = self._results if command.for_hosts else self._writers
            pool = writers if command.writes else self._readers
            future = pool.submit(self._answer, request_id, command, call)
            future.add_done_callback(lambda _: self._room.release())
        else:
            raise BusyError(f"{MOST_WAITING} commands are waiting already: try again.")
        if command.writes and request_id and not command.for_hosts:
            self._once[key] = future
            if len(self._once) > REMEMBERED_REPLIES:
                self._once.popitem(last=False)
        if isinstance(command, Snap):
            # These replies hold a frame each.
            for old in [each for each in self._once if each[1] == Snap.command][:-REMEMBERED_SNAPS]:
                del self._once[old]
        return future

    def _answer(self, request_id: str, command: Command[Any], call: Call) -> list[Any]:
        try:
            result = self._handle(command, call)
            result, arrays = result if isinstance(result, tuple) else (result, ())
            return wire.encode({"id": request_id, "result": result}, arrays)
        except Exception as error:
            return _failure(request_id, error)

    def _send_later(self, envelope: list[bytes], done: Future[list[Any]]) -> None:
        with self._replying:
            if not (done.cancelled() or self._replies.closed):
                self._replies.send_multipart([*envelope, *done.result()], copy=False)


def _failure(request_id: str, error: Exception) -> list[Any]:
    if not isinstance(error, BandloomError):
        logging.getLogger(__name__).error("A command failed", exc_info=error)
    return wire.encode({"id": request_id, "error": wire.Failure.of(error)})
