"""From the request to the final map, against the usual way: scan, then register, then classify."""

import time
from collections.abc import Iterable

import numpy as np
from skimage.segmentation import chan_vese
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from bandloom.analysis.metrics import score
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.pipeline.runner import registered_frames
from bandloom.protocols.data.cube import FrameSource
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import HEALTHY, TUMOUR, make_phantom
from bandloom.store.model import save_model
from bandloom.store.scan import StoredScan
from benchmarks.rows import Row
from benchmarks.scans.auto import ACQUISITION, peer_scan
from benchmarks.scans.timing import BANDS, running, timed_scan
from tests.support.registration_peers import ChainedEcc

SUBJECT = 40
TRAINING_PIXELS = 500
CONTOUR_ITERATIONS = 10
BLOCK_PIXELS = 100_000


def _log_shapes(spectra: np.ndarray) -> np.ndarray:
    logs = np.log(np.fmax(spectra, np.float32(1e-3)))
    return logs - logs.mean(axis=1, keepdims=True)


def _fit_peer(examples: list[Example]) -> Pipeline:
    """One discriminant feature and few pixels keep the SVM as quick as it can be."""
    rng, rows, labels = np.random.default_rng(0), [], []
    for example in examples:
        spectra = np.stack([frame.pixels.ravel() for frame in registered_frames(example.cube)], axis=1)
        chosen = rng.choice(np.flatnonzero(np.isfinite(spectra).all(axis=1)), TRAINING_PIXELS)
        rows.append(spectra[chosen])
        labels.append(example.labels.ravel()[chosen])
    peer = make_pipeline(
        LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.01), SVC(class_weight="balanced")
    )
    return peer.fit(_log_shapes(np.concatenate(rows)), np.concatenate(labels))


def _peer_map(frames: Iterable[tuple[np.ndarray, float]], like: FrameSource, peer: Pipeline) -> np.ndarray:
    cube, ecc, dark = np.empty(like.image.shape, np.float32), ChainedEcc(2), like.references.dark(0)
    for index, (counts, exposure_ms) in enumerate(frames):
        white = like.references.white(index)
        white_ms = white.header.exposure_ms
        band = (counts - dark.offset - dark.rate * exposure_ms) / (
            white.pixels - dark.offset - dark.rate * white_ms
        )
        band *= white_ms / exposure_ms
        band[counts >= like.image.saturation] = np.nan
        cube[index] = ecc.register(band)[1]
    spectra = cube.reshape(len(cube), -1).T
    blocks = range(0, len(spectra), BLOCK_PIXELS)
    margins = [peer.decision_function(_log_shapes(spectra[first : first + BLOCK_PIXELS])) for first in blocks]
    probability = 1 / (1 + np.exp(-2 * np.concatenate(margins).reshape(cube.shape[1:])))
    inside = chan_vese(probability, max_num_iter=CONTOUR_ITERATIONS, init_level_set=probability - 0.5)
    return np.where(inside, TUMOUR, HEALTHY)


def measure() -> list[Row]:
    scenes = [make_phantom(subject, (260, 348)) for subject in range(5)]
    examples = [Example(SimulatedCube(each, BANDS, n), each.labels, str(n)) for n, each in enumerate(scenes)]
    model, peer_model = train(examples), _fit_peer(examples)
    with running(ACQUISITION, subject=SUBJECT) as simulated:
        save_model(model, path := simulated.daemon.home.root / "model")
        job, _, ours = timed_scan(simulated, ACQUISITION, model=path)
        our_map, truth, cube = simulated.client.map(job), simulated.bench.truth(), StoredScan(job.path).cube()
        scanning, frames = peer_scan(simulated, cube)
        started = time.perf_counter()
        peer_map = _peer_map(frames, cube, peer_model)
        processing = time.perf_counter() - started
    dice = [score(each, truth.labels, TUMOUR, ignore=truth.glare).dice for each in (our_map, peer_map)]
    if dice[0] < dice[1] - 0.02:
        raise RuntimeError(f"Our map's Dice is {dice[0]:.3f}, and the peer's {dice[1]:.3f}.")
    note = (
        f"MDA {scanning:.1f} s, then {processing:.1f} s; Dice {dice[0]:.3f} against the peer's {dice[1]:.3f}"
    )
    return [Row("start-to-map", ours, scanning + processing, "s", 3, note)]
