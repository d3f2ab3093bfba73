"""A simulated bench, running in a process of its own."""

import contextlib
import os
import subprocess
import sys
from io import BufferedIOBase
from typing import Any, NamedTuple, Self, cast

import numpy as np

from ..protocols.errors import BandloomError
from ..protocols.rig import Rig
from .link import Link, read_result
from .records import BenchConfig, Exposure, Fault, FaultKind, ShutterMove

__all__ = ["Bench", "BenchConfig", "Exposure", "Fault", "ShutterMove", "Truth"]

# Idle numerical threads would steal time from the programs under test.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Truth(NamedTuple):
    """What the subject truly is at each pixel, in the first band's coordinates."""

    labels: np.ndarray
    """uint8: 1 healthy, 2 tumour; all 0 for a replayed cube."""
    glare: np.ndarray


class Bench:
    """Runs a simulated bench inside a `with` block. It never outlives the process that entered it."""

    def __init__(self, config: BenchConfig | None = None) -> None:
        self.config = config or BenchConfig()
        self.has_lasting_harm = False
        """Whether it was given a fault whose effect may outlast `clear_faults`."""
        self._process: subprocess.Popen[bytes] | None = None
        self._link: Link | None = None

    def __enter__(self) -> Self:
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_THREAD},
            start_new_session=True,
        )
        try:
            assert process.stdin is not None
            process.stdin.write(self.config.model_dump_json().encode() + b"\n")
            process.stdin.flush()
            self._link = Link("bench", read_result(cast(BufferedIOBase, process.stdout)))
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise BandloomError("The simulated bench stopped as it started; see its output.") from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        link, process, self._link, self._process = self._link, self._process, None, None
        if link is not None:
            link.close()
        if process is not None:
            # It keeps nothing that needs saving.
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def rig(self) -> Rig:
        """An ordinary rig description, whose delays are those of the present time scale."""
        return Rig.model_validate(self._call("rig"))

    def set_time_scale(self, scale: float) -> None:
        """Multiplies every delay from now on; 0 removes them. Drivers then need a new `rig()`."""
        self._call("set_time_scale", scale=scale)

    def set_subject(self, subject: int, seed: int | None = None) -> None:
        """Puts another phantom under the lens; a replayed cube stays. A seed restarts motion and noise."""
        self._call("set_subject", subject=subject, seed=seed)

    def set_room_light(self, level: float) -> None:
        """Sets the room's light: 0 is a dark room, and 1 a lit one."""
        self._call("set_room_light", level=level)

    def open_shutters(self) -> set[str]:
        return set(self._call("open_shutters"))

    def light_log(self) -> list[ShutterMove]:
        return [ShutterMove.model_validate(move) for move in self._call("light_log")]

    def frame_count(self) -> int:
        """Counts the frames that the bench has exposed, lit or not."""
        return self._call("frame_count")

    def exposures(self) -> list[Exposure]:
        """The truth about each frame that was read out, oldest first; the last 100,000 are kept."""
        return [Exposure.model_validate(exposure) for exposure in self._call("exposures")]

    def truth(self, camera: str | None = None) -> Truth:
        """Gives the true labels and glare, as this camera sees the subject at rest; by default, the first."""
        labels, glare = self._call("truth", camera=camera)
        return Truth(labels, glare.astype(bool))

    def reflectance(self, wavelength_nm: float, camera: str | None = None) -> np.ndarray:
        """What a perfect calibration would give away from glare, in the coordinates of `truth`."""
        return self._call("reflectance", wavelength_nm=float(wavelength_nm), camera=camera)

    def field(self, exposure: Exposure) -> np.ndarray:
        """Rows, columns, 2: the x, y shift from each pixel at rest to its place in that frame.

        The frame must be one of the subject as it was last presented.
        """
        return self._call("field", pose=exposure.pose, seconds=exposure.subject_seconds)

    def fluorophores(self, camera: str | None = None) -> dict[str, np.ndarray]:
        """How much of each there is, in the coordinates of `truth`."""
        maps = self._call("fluorophore_maps", camera=camera)
        return dict(zip(self._call("fluorophores"), maps, strict=True))

    def wavelength_map(self) -> np.ndarray:
        """The true wavelength of each unbinned pixel behind the spectrograph."""
        return self._call("wavelength_map")

    def camera_transform(self, source: str, target: str) -> np.ndarray:
        """The 2x3 matrix that takes one camera's x, y to another's, in unbinned pixels."""
        return self._call("camera_transform", source=source, target=target)

    def inject(self, kind: FaultKind, device: str | None = None, **details: Any) -> None:
        """Starts a fault; `details` are the other fields of `Fault`."""
        fault = Fault.parse({"kind": kind, "device": device, **details}, "fault")
        self._call("inject", fault=fault.model_dump())
        self.has_lasting_harm |= kind in ("unplug", "power_cycle", "stall", "lamp_failure", "schedule")

    def clear_faults(self) -> None:
        """Ends faults, but not a call that already hangs. A faulted lamp supply needs a `power_cycle`."""
        self._call("clear_faults")

    def _call(self, command: str, **arguments: Any) -> Any:
        if self._link is None:
            raise BandloomError("The simulated bench is not running: use it in a `with` block.")
        return self._link.call(command, **arguments)
