"""Every way in which a process is told to end: by signals, or by what Windows sends instead."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


@contextmanager
def on_termination(end: Callable[[], None]) -> Iterator[None]:
    """Calls `end` on the main thread, and only once: a closing terminal sends more than one signal."""
    told = False

    def handle(*_: object) -> None:
        nonlocal told
        if not told:
            told = True
            end()

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in SIGNALS if hasattr(signal, name)):
                if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
                    restore.callback(signal.signal, number, signal.signal(number, handle))
            if sys.platform == "win32":
                from .windows_events import listen

                listen()
        yield


def interrupt_on_termination() -> AbstractContextManager[None]:
    """Makes being told to end, or losing the terminal, tidy up just as Ctrl-C does."""
    return on_termination(lambda: signal.default_int_handler(signal.SIGINT, None))
