"""A network that is slow or breaks: a TCP relay between loopback ports."""

import socket
import threading
import time
from contextlib import suppress

from tests.rigs import free_ports


class Relay:
    """Passes three ports in a row on to those from `target`."""

    def __init__(self, target):
        self.bytes_a_second = None
        self.cut_after_bytes = None  # Of answers, once.
        self.answered_bytes = 0
        self.port = free_ports(3)
        self._sockets, self._dead, self._unplugged = [], set(), False
        self._listeners = [socket.create_server(("127.0.0.1", self.port + n)) for n in range(3)]
        self._closed = False
        self._accepting = [_start(self._accept, each, target + n) for n, each in enumerate(self._listeners)]

    def unplug(self):
        """Nothing passes any more, and neither end is told."""
        self._unplugged = True
        self._dead.update(self._sockets)

    def plug_in(self):
        """For new connections only, as after a loss of power."""
        self._unplugged = False

    def refuse_new_connections(self):
        self._closed = True
        for thread in self._accepting:
            thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.refuse_new_connections()
        _end(*self._sockets)
        for each in self._sockets:
            each.close()

    def _accept(self, listener, target):
        listener.settimeout(0.05)
        with listener:
            while not self._closed:
                with suppress(OSError):
                    near, _ = listener.accept()
                    self._sockets.append(near)
                    if self._unplugged:
                        continue
                    try:
                        far = socket.create_connection(("127.0.0.1", target))
                    except OSError:
                        _end(near)
                        continue
                    self._sockets.append(far)
                    _start(self._pass, near, far, False)
                    _start(self._pass, far, near, True)

    def _pass(self, source, sink, answers):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(4096)) and source not in self._dead:
                if answers:
                    self.answered_bytes += len(data)
                    if self.cut_after_bytes is not None and self.answered_bytes > self.cut_after_bytes:
                        self.cut_after_bytes = None
                        break
                if speed := self.bytes_a_second:
                    time.sleep(len(data) / speed)
                sink.sendall(data)
        if source not in self._dead:
            _end(source, sink)


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _end(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
