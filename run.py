"""Sets up `.venv` beside this file, then runs the tests (`run.py test`) or a command (`run.py demo`)."""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    """Installs the project, unless this `pyproject.toml` has been installed already."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed{extras}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Bandloom into {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--editable", f".{extras}"], cwd=ROOT, check=True, stdout=sys.stderr)
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before pip has checked the version
        sys.exit("Bandloom needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("[dev]")
        return subprocess.call(
            [PROGRAMS / "pytest", "-n", "2", "--dist", "loadfile", *arguments[1:]], cwd=ROOT
        )
    install("")
    # Ctrl-C reaches the command too, which must not be killed while it tidies up.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([PROGRAMS / "bandloom", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
