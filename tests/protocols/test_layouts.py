"""An image places its own frames, so that no other code asks how they were taken."""

import ast
from pathlib import Path

import numpy as np
import pytest

from bandloom.analysis.reports.colour import ColourMix
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import Frame, FrameHeader

CUBE = np.random.default_rng(0).random((4, 7, 5), np.float32)
FRAMES = {"bands": CUBE, "lines": CUBE.swapaxes(0, 1)}


def described(sweep):
    nm = (450, 520, 560, 620)
    return ImageDescription(name="a", sweep=sweep, shape=CUBE.shape, dtype="float32", wavelengths_nm=nm)


@pytest.mark.parametrize("sweep", FRAMES)
def test_frames_are_placed_in_their_cube_and_found_again(sweep):
    image, frames, cube = described(sweep), FRAMES[sweep], np.zeros_like(CUBE)
    assert frames.shape == (image.frame_count, *image.frame_shape)
    assert image.frame_shape == tuple(image.sizes[axis] for axis in image.frame_axes)
    for index, pixels in enumerate(frames):
        cube[image.extent(index)] = image.block(pixels)
    np.testing.assert_array_equal(cube, CUBE)
    np.testing.assert_array_equal(image.frames_of(CUBE), frames)
    np.testing.assert_array_equal(frames[image.locate(2, 5)], CUBE[2, 5])
    assert image.model_dump()["sweep"] == sweep


@pytest.mark.parametrize("step", [1, 3])
def test_both_layouts_give_the_same_colours(step):
    views = []
    for sweep, frames in FRAMES.items():
        mix = ColourMix(described(sweep), step)
        for index, pixels in enumerate(frames):
            mix.add(Frame(FrameHeader(number=index, acquisition="a", index=index), pixels))
        views.append(mix.view())
    assert np.isfinite(views).all() and np.ptp(views) > 0.3
    np.testing.assert_allclose(*views, rtol=1e-5)


def asks_for_the_layout(source):
    """Whether it reads `sweep`, or compares `frame_axes` with a layout rather than look one up in a table."""
    nodes = list(ast.walk(ast.parse(source)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    reads = {node.attr for node in nodes if isinstance(node, ast.Attribute) and node not in called}
    compared = [ast.unparse(node) for node in nodes if isinstance(node, ast.Compare)]
    return "sweep" in reads or any("frame_axes" in text and "=" in text for text in compared)


def test_only_the_description_asks_for_its_layout():
    assert asks_for_the_layout("image.sweep") and asks_for_the_layout("image.frame_axes == LINE_FRAMES")
    root = Path(__file__).parents[2]
    folders = {path.parent for path in root.glob("*/__init__.py")} - {root / "tests", root / "benchmarks"}
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    asking = {path for path in sources if asks_for_the_layout(path.read_text(encoding="utf-8"))}
    assert asking == {root / "protocols/data/image.py"}
