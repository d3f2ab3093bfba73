"""Kernels round alike whether they were just compiled or came from the cache, so a replay equals the scan."""

import os
import subprocess
import sys
from pathlib import Path

import bandloom.pipeline
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.model import save_model

CHAIN = """
import sys, zlib
from pathlib import Path
from bandloom.pipeline.runner import default_chain
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.frames import IDENTITY, ClassMap, Frame
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.model import load_model

cube = SimulatedCube(make_phantom(12, (260, 348)), range(450, 901, 10), seed=12)
for topic, output in run_stages(default_chain(load_model(Path(sys.argv[1]))), cube):
    if isinstance(output, Frame) and output.header.transform not in (None, IDENTITY):
        print("moved", output.header.transform, zlib.crc32(output.pixels.tobytes()))
    if isinstance(output, ClassMap) and not output.header.provisional:
        print("final", zlib.crc32(output.probabilities.tobytes()))
"""


def test_a_cold_and_a_warm_cache_give_the_same_bits(tmp_path):
    scene = make_phantom(0, (65, 87))
    example = Example(SimulatedCube(scene, range(450, 901, 10), 0), scene.labels, "0")
    save_model(train([example], method="linear"), tmp_path / "model")
    command = [sys.executable, "-c", CHAIN, tmp_path / "model"]
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    cold = subprocess.check_output(command, env=environment, text=True)
    assert "moved" in cold and "final" in cold and any((tmp_path / "cache").rglob("*.nbc"))
    assert subprocess.check_output(command, env=environment, text=True) == cold


def test_no_kernel_of_any_stage_lets_the_compiler_choose_its_rounding():
    sources = list(Path(bandloom.pipeline.__file__).parent.rglob("*.py"))
    assert sources and not [source.name for source in sources if "fastmath=" in source.read_text()]
