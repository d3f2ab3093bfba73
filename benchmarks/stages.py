"""Calibrate, register and classify on a simulated full-size scan: time a band, and peak memory (Linux).

Each contender has a fresh process. Frames are rendered in this one, while the contender waits.
"""

import multiprocessing
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from bandloom.pipeline import runner
from bandloom.pipeline.stage import Chain
from bandloom.protocols.data.cube import Dark
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import ClassMap, Frame
from bandloom.protocols.models.model import Model
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from benchmarks.rows import Row
from tests.support.registration_peers import ChainedEcc

SUBJECT = 31
MOST_FEATURES = 3
LIMIT_MS, LIMIT_MB = 6.0, 500.0
ECC_REDUCTION = 2


class Contender(ABC):
    """Is its own references, holding the white of the band in hand."""

    def __init__(self, image: ImageDescription, dark: Dark, white: Frame, model: Model) -> None:
        self.image, self._dark, self.current_white, self.model = image, dark, white, model
        # The peers sum as many features as the model has; their time does not depend on the weights.
        self.weights = np.ones((image.shape[0], model.header.checkpoints[-1].features), np.float32)
        self.start()

    def dark(self, index: int) -> Dark:
        return self._dark

    def white(self, index: int) -> Frame:
        return self.current_white

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def push(self, frame: Frame) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """After the last band, and not timed."""


class Ours(Contender):
    def start(self) -> None:
        runner.warm_up()
        self._chain = Chain(runner.default_chain(self.model), self.image, self)

    def push(self, frame: Frame) -> None:
        for _ in self._chain.push(frame):
            pass

    def finish(self) -> None:
        maps = [output for _, output in self._chain.finish() if isinstance(output, ClassMap)]
        if not maps or maps[-1].header.provisional:
            raise RuntimeError("The stages gave no final map.")


class CarefulOpenCv(Contender):
    """Streams in float32 through buffers made once. It draws no provisional maps."""

    def start(self) -> None:
        self._ecc = ChainedEcc(ECC_REDUCTION)
        self._scan, self._white, self._total = np.zeros((3, *self.image.frame_shape), np.float32)
        self._features = np.zeros((self.weights.shape[1], *self.image.frame_shape), np.float32)

    def push(self, frame: Frame) -> None:
        white = self.current_white
        for source, out in ((frame, self._scan), (white, self._white)):
            cv2.scaleAdd(self._dark.rate, source.header.exposure_ms, self._dark.offset, out)
            cv2.subtract(source.pixels, out, out, dtype=cv2.CV_32F)
        cv2.divide(self._scan, self._white, self._scan, white.header.exposure_ms / frame.header.exposure_ms)
        np.copyto(self._scan, np.nan, where=frame.pixels >= self.image.saturation)
        band = self._ecc.register(self._scan)[1]
        cv2.accumulate(band, self._total)
        for feature, weight in zip(self._features, self.weights[frame.header.index], strict=True):
            cv2.scaleAdd(band, float(weight), feature, feature)


class BatchNumpy(Contender):
    """Keeps the scan and its white as they come, then works on the whole cube in place, in float32."""

    def start(self) -> None:
        self._scan, self._white = np.empty((2, *self.image.shape), np.uint16)
        self._exposures = np.empty((2, self.image.shape[0], 1, 1), np.float32)

    def push(self, frame: Frame) -> None:
        index, white = frame.header.index, self.current_white
        self._scan[index], self._white[index] = frame.pixels, white.pixels
        self._exposures[:, index, 0, 0] = frame.header.exposure_ms, white.header.exposure_ms

    def finish(self) -> None:
        cube, white = (-exposures * self._dark.rate for exposures in self._exposures)
        for values, counts, exposures in zip(
            (cube, white), (self._scan, self._white), self._exposures, strict=True
        ):
            values += counts
            values -= self._dark.offset
            values /= exposures
        cube /= white
        np.tensordot(self.weights, cube, (0, 0))


def measure() -> list[Row]:
    scene = make_phantom(SUBJECT)
    cube = SimulatedCube(scene, np.arange(450, 901, 2), SUBJECT)
    model = _train(cube)
    (ms, mb), (opencv_ms, _), (_, numpy_mb) = (
        _run(each, cube, model) for each in (Ours, CarefulOpenCv, BatchNumpy)
    )
    cube = SimulatedCube(scene, np.arange(450, 902, 1), SUBJECT)
    long_ms, long_mb = _run(Ours, cube, _train(cube))
    return [
        Row("stages", ms, opencv_ms, "ms a band", 4, "careful OpenCV with chained ECC"),
        Row("stages-memory", mb, numpy_mb, "MB", 8, "batch numpy, without registration"),
        Row("stages-226-time", ms, LIMIT_MS, "ms a band", 1, "limit"),
        Row("stages-452-time", long_ms, LIMIT_MS, "ms a band", 1, "limit"),
        Row("stages-226-memory", mb, LIMIT_MB, "MB", 1, "limit"),
        Row("stages-452-memory", long_mb, LIMIT_MB, "MB", 1, "limit"),
    ]


def _train(cube: SimulatedCube) -> Model:
    from bandloom.analysis.train import train
    from bandloom.analysis.training.examples import Example

    scenes = [make_phantom(subject, (130, 174)) for subject in range(3)]
    cubes = [SimulatedCube(scene, cube.image.wavelengths_nm, seed) for seed, scene in enumerate(scenes)]
    examples = [Example(each, each.scene.labels, str(number)) for number, each in enumerate(cubes)]
    model = train(examples, method="linear")
    if model.header.checkpoints[-1].features > MOST_FEATURES:
        raise RuntimeError(
            f"Training chose more than the {MOST_FEATURES} features that the limits are set for."
        )
    return model


def _run(contender: Callable[..., Contender], cube: SimulatedCube, model: Model) -> tuple[float, float]:
    context = multiprocessing.get_context("spawn")
    here, there = context.Pipe()
    process = context.Process(target=_contend, args=(there,), daemon=True)
    process.start()
    there.close()
    here.send((contender, cube.image, cube.dark(0), cube.white(0), model))
    # The renderer's idle threads would spin on a core while the contender is timed.
    with threadpool_limits(1):
        for frame in cube.frames():
            here.send((frame, cube.white(frame.header.index)))
            here.recv()
    result = here.recv()
    process.join()
    return result


def _contend(pipe: Connection) -> None:
    make, *arguments = pipe.recv()
    contender = make(*arguments)
    bands, seconds = contender.image.shape[0], 0.0
    for _ in range(bands):
        frame, contender.current_white = pipe.recv()
        start = time.perf_counter()
        contender.push(frame)
        seconds += time.perf_counter() - start
        pipe.send(None)
    contender.finish()
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    pipe.send((1000 * seconds / bands, peak_kib * 1024 / 1e6))
