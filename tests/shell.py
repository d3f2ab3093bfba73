"""Runs shell scripts whose `bandloom` commands are answered by this process, to pay for imports only once.

The stand-in on the script's PATH hands over its arguments, folder, environment and outputs. Commands that
keep running get a process of their own.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

from bandloom.cli.main import main

# Further workers would each import everything again.
ONE_WORKER = {"LOKY_MAX_CPU_COUNT": "1"}
STAND_IN = """
import json, os, socket, sys
if sys.argv[1] in ("serve", "sim"):
    os.execv(sys.executable, [sys.executable, "-P", "-m", "bandloom.cli", *sys.argv[1:]])
with socket.socket(socket.AF_UNIX) as line:
    line.connect(os.path.join(os.path.dirname(sys.argv[0]), "socket"))
    socket.send_fds(line, [b"."], [1, 2])
    line.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    sys.exit(line.recv(1)[0])
"""


def run_shell(arguments, folder, stack, **environment):
    """Gives all that `sh -e` printed, or fails with it. What it leaves running ends when `stack` closes."""
    with tempfile.TemporaryDirectory() as programs, socket.socket(socket.AF_UNIX) as door:
        stand_in, log = Path(programs, "bandloom"), Path(programs, "log")
        stand_in.write_text(f'#!/bin/sh\n""":"\nexec "{sys.executable}" -S "$0" "$@"\n"""{STAND_IN}')
        stand_in.chmod(0o700)
        door.bind(f"{programs}/socket")
        door.listen()
        door.settimeout(0.05)
        path = os.pathsep.join([programs, str(Path(sys.executable).parent), os.environ["PATH"]])
        with log.open("a") as output:
            script = subprocess.Popen(
                ["sh", "-e", *arguments],
                cwd=folder,
                env={**os.environ, "PATH": path, **ONE_WORKER, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        stack.callback(_end_group, script.pid)
        while script.poll() is None:
            with suppress(TimeoutError):
                _answer(door.accept()[0])
        assert script.returncode == 0, log.read_text()
        return log.read_text()


def _end_group(leader):
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGTERM)


def _answer(line):
    on_termination = signal.getsignal(signal.SIGTERM)
    out, err = socket.recv_fds(line, 1, 2)[1]
    with line, line.makefile() as request, os.fdopen(out, "w") as stdout, os.fdopen(err, "w") as stderr:
        arguments, folder, environment = json.loads(request.readline())
        with (
            chdir(folder),
            mock.patch.dict(os.environ, environment, clear=True),
            mock.patch.object(sys, "argv", ["bandloom", *arguments]),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            try:
                status = main()
            except SystemExit as leaving:
                status = leaving.code
            finally:
                signal.signal(signal.SIGTERM, on_termination)
        stdout.flush()
        stderr.flush()
        line.sendall(bytes([status or 0]))
