"""Turns a closing console, a log-off and a shutdown into SIGTERM, and tells of a coming sleep."""

import _thread
import ctypes
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable
from ctypes import wintypes
from functools import cache

assert sys.platform == "win32"

CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT = 2, 5, 6
WM_ENDSESSION, WM_POWERBROADCAST, PBT_APMSUSPEND = 0x16, 0x218, 4
GWLP_WNDPROC = -4
# Windows ends the process when its handler returns, or after five seconds.
GRACE_S = 4.5

before_sleep: list[Callable[[], None]] = []

_MESSAGE = wintypes.HWND, wintypes.UINT, wintypes.WPARAM, wintypes.LPARAM
_user32 = ctypes.WinDLL("user32")
_user32.DefWindowProcW.argtypes, _user32.DefWindowProcW.restype = _MESSAGE, wintypes.LPARAM
_user32.CreateWindowExW.restype = wintypes.HWND


@cache
def listen() -> None:
    ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(on_console_event, True)
    threading.Thread(target=_keep_window, name="window", daemon=True).start()


@ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)
def on_console_event(event: int) -> bool:
    if ending := event in (CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT):
        _terminate()
    return ending


@ctypes.WINFUNCTYPE(wintypes.LPARAM, *_MESSAGE)
def on_message(window: int, message: int, what: int, detail: int) -> int:
    if message == WM_ENDSESSION and what:
        _terminate()
    elif (message, what) == (WM_POWERBROADCAST, PBT_APMSUSPEND):
        for prepare in before_sleep:
            prepare()
    return _user32.DefWindowProcW(window, message, what, detail)


def _terminate() -> None:
    _thread.interrupt_main(signal.SIGTERM)
    time.sleep(GRACE_S)


def _keep_window() -> None:
    """Makes a hidden window and runs its message loop.

    Once a library has loaded user32.dll, only a window hears of a log-off or shutdown.
    """
    window = _user32.CreateWindowExW(0, "STATIC", "Bandloom", 0, 0, 0, 0, 0, None, None, None, None)
    if not window:
        return logging.getLogger(__name__).info("There is no desktop, so only console events are heard.")
    _user32.SetWindowLongPtrW(wintypes.HWND(window), GWLP_WNDPROC, on_message)
    message = ctypes.byref(wintypes.MSG())
    while _user32.GetMessageW(message, None, 0, 0) > 0:
        _user32.DispatchMessageW(message)
