"""The command port. Slow commands run on worker threads, so status and abort are always heard."""

import logging
import threading
import time
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import zmq

from ...protocols.base import FrozenModel
from ...protocols.commands import COMMANDS, Abort, Command, GetStatus, Request, Snap
from ...protocols.errors import BandloomError, BusyError, DeniedError, InputError
from ...protocols.rpc import wire
from .authenticator import Authenticator, Caller
from .peer import MOST_UNREAD, MOST_WAITING, Peer, RateLimit, split_envelope

REMEMBERED_REPLIES = 1024
REMEMBERED_SNAPS = 8
RETRY_MS = 10
LONGEST_ID = 100
LONGEST_ERROR = 4000


@dataclass(frozen=True)
class Call:
    """What came with a command."""

    caller: Caller
    arrays: wire.Arrays = ()
    asked: float = field(default_factory=time.perf_counter)
    request: str = ""
    """Its id."""


Result = FrozenModel | tuple[FrozenModel, wire.Arrays]
Handle = Callable[[Command[Any], Call], Result]


class CommandServer:
    def __init__(self, authenticator: Authenticator, handle: Handle) -> None:
        self._handle = handle
        self._authenticator = authenticator
        self._rate = RateLimit()
        self._router = authenticator.listen("commands", zmq.ROUTER, wire.MAX_PART_BYTES)
        self._router.router_mandatory = True  # Or it drops what a peer has no room for.
        self._this_run = uuid.uuid4().hex
        self._peers: dict[bytes, Peer] = {}
        self._finished: deque[Callable[[], None]] = deque()
        self._woken = authenticator.context.socket(zmq.PULL)
        self._woken.bind("inproc://finished")
        self._wake = authenticator.context.socket(zmq.PUSH)
        self._wake.linger = 0
        self._wake.connect("inproc://finished")
        self._waking = threading.Lock()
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
        with self._waking:
            self._wake.close()

    def _serve(self) -> None:
        poller = zmq.Poller()
        poller.register(self._router, zmq.POLLIN)
        poller.register(self._woken, zmq.POLLIN)
        with self._router, self._woken, suppress(zmq.ContextTerminated):
            while True:
                # ZeroMQ does not tell when one peer has room again.
                blocked = any(peer.unsent for peer in self._peers.values())
                for socket, _ in poller.poll(RETRY_MS if blocked else None):
                    parts = socket.recv_multipart(copy=False)
                    if socket is self._router:
                        self._receive(parts)
                while self._finished:
                    self._finished.popleft()()
                for peer in list(self._peers.values()):
                    self._attend(peer)

    def _attend(self, peer: Peer) -> None:
        peer.flush(self._router)
        if peer.ignored and not peer.unsent:
            error = BusyError(
                f"{peer.ignored} requests were ignored, since {MOST_UNREAD} answers were unread: "
                "read them, and send again those that have none."
            )
            peer.ignored = 0
            peer.unsent.append([*peer.last_envelope, *self._failure("", error)])
        while read := peer.next_read():
            read()
        if peer.idle:
            del self._peers[peer.identity]

    def _receive(self, message: Sequence[zmq.Frame]) -> None:
        identity = message[0].bytes
        peer = self._peers.get(identity) or self._peers.setdefault(identity, Peer(identity))
        envelope, parts = split_envelope(message[1:])
        request_id = ""
        try:
            body, arrays = wire.decode(parts)
            request_id = str(body.get("id", ""))[:LONGEST_ID]
            request = Request.parse(body, "request")
            caller = self._authenticator.caller(str(parts[0].get("User-Id")), request.on_behalf_of)
            if request.command != Abort.command:
                peer.admit(request.command != GetStatus.command)
                self._rate.admit(identity if caller.is_owner else caller.name)
            if request.command not in COMMANDS:
                raise InputError(f"There is no command '{request.command}'; there are {', '.join(COMMANDS)}.")
            command = COMMANDS[request.command].parse(request.arguments, request.command)
            if command.writes and caller.read_only:
                raise DeniedError(
                    f"Key '{caller.name}' is read-only, and '{request.command}' changes things."
                )
            if isinstance(command, GetStatus):
                peer.answer(envelope, self._answer(peer, request_id, command, Call(caller)))
            elif command.writes:
                self._run(peer, envelope, request_id, command, Call(caller, arrays, request=request_id))
            else:
                peer.reads.append(partial(self._run, peer, envelope, request_id, command, Call(caller)))
        except Exception as error:
            peer.refuse(envelope, self._failure(request_id, error))

    def _run(
        self, peer: Peer, envelope: list[bytes], request_id: str, command: Command[Any], call: Call
    ) -> None:
        try:
            future = self._start(peer, request_id, command, call)
        except Exception as error:
            peer.answer(envelope, self._failure(request_id, error))
            return

        def finish() -> None:
            peer.running[command.writes] -= 1
            if not future.cancelled():
                peer.answer(envelope, future.result())

        peer.running[command.writes] += 1
        future.add_done_callback(lambda _: self._hand_over(finish))

    def _start(self, peer: Peer, request_id: str, command: Command[Any], call: Call) -> Future[list[Any]]:
        key = call.caller.name, command.command, request_id
        if key in self._once:
            return self._once[key]
        if isinstance(command, Abort):
            future = self._aborter.submit(self._answer, peer, request_id, command, call)
        elif self._room.acquire(blocking=False):
            writers = self._results if command.for_hosts else self._writers
            pool = writers if command.writes else self._readers
            future = pool.submit(self._answer, peer, request_id, command, call)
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

    def _answer(self, peer: Peer, request_id: str, command: Command[Any], call: Call) -> list[Any]:
        try:
            if command.writes and command.gives_arrays and peer.blocked:
                # Unlike a read it cannot wait: the light would open at a time that nobody chose.
                raise BusyError(f"Read the earlier answers, and send '{command.command}' under a new id.")
            result = self._handle(command, call)
            result, arrays = result if isinstance(result, tuple) else (result, ())
            return wire.encode({"id": request_id, "run": self._this_run, "result": result}, arrays)
        except Exception as error:
            return self._failure(request_id, error)

    def _hand_over(self, finish: Callable[[], None]) -> None:
        """Has the serving thread call it, since only that one may touch the peers."""
        self._finished.append(finish)
        with self._waking, suppress(zmq.Again):  # With a full queue, it will wake anyway.
            if not self._wake.closed:
                self._wake.send(b"", zmq.NOBLOCK)

    def _failure(self, request_id: str, error: Exception) -> list[Any]:
        if not isinstance(error, BandloomError):
            logging.getLogger(__name__).error("A command failed", exc_info=error)
        failure = wire.Failure.of(error)
        failure = failure.replace(message=failure.message[:LONGEST_ERROR])  # It may quote the request.
        return wire.encode({"id": request_id, "run": self._this_run, "error": failure})
