"""The ways in which a terminal or the system ends a command, on each platform."""

import ctypes
import os
import signal
import sys

from tests.support.served import behind_launcher, until

BANDS = "500:700:10"
WINDOWS = sys.platform == "win32"
CONSOLE_EVENTS = {"ctrl-c": 0, "ctrl-break": 1, "close": 2, "log-off": 5, "shutdown": 6}
SIGNALS = {"ctrl-c": "SIGINT", "close": "SIGHUP", "quit": "SIGQUIT", "terminate": "SIGTERM"}
TOLD = tuple(CONSOLE_EVENTS if WINDOWS else SIGNALS)
PROCESS_ALL_ACCESS = 0x1FFFFF


def idle(daemon):
    if not daemon.processes():
        daemon.start()
    until(lambda: daemon.client.status().state == "idle")
    for name, state in daemon.client.status().devices.items():
        if state.kind == "stage" and not state.readings["homed"]:
            daemon.client.set_device(name, "home")
    return daemon


def lit_scan(daemon):
    job = idle(daemon).client.start_scan(bands=None if daemon.bench.rig().stages else BANDS)
    until(lambda: daemon.client.job(job).frames_stored >= 2 and daemon.bench.open_shutters())
    return job


def end(process, how):
    """For a `psutil.Process` that was started with `OWN_TERMINAL`. `how` is "kill", or one of `TOLD`."""
    if not WINDOWS:
        os.killpg(process.pid, getattr(signal, SIGNALS.get(how, "SIGKILL")))
    elif how == "kill":
        process.kill()
    else:
        _send_console_event(behind_launcher(process).pid, CONSOLE_EVENTS[how])


def suspend(process):
    """Ctrl-Z, as far as the platform has it."""
    if WINDOWS:
        behind_launcher(process).suspend()
    else:
        os.killpg(process.pid, signal.SIGSTOP)


def _send_console_event(pid, event):
    """As the console does it: with a new thread in the process. No API sends the closing events."""
    kernel, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    kernel.OpenProcess.restype = kernel.CreateRemoteThread.restype = pointer
    process = pointer(kernel.OpenProcess(PROCESS_ALL_ACCESS, False, pid))
    routine = ctypes.WinDLL("kernelbase").CtrlRoutine
    thread = kernel.CreateRemoteThread(process, None, ctypes.c_size_t(0), routine, pointer(event), 0, None)
    assert thread, ctypes.WinError()
    kernel.CloseHandle(pointer(thread))
    kernel.CloseHandle(process)
