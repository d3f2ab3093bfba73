"""The L1 active contour on a full-size probability map, beside the same rounds of exact graph cuts."""

import time

import numpy as np

from bandloom.pipeline.classification.contour import ROUNDS, TOLERANCE, active_contour
from bandloom.simulators.phantom import TUMOUR, make_phantom
from benchmarks.rows import Row
from tests.support.contours import energy, medians, noisy_map

WEIGHT = 9.3
REPEATS = 3


def graph_cut_contour(probability: np.ndarray, weight: float) -> np.ndarray:
    import maxflow

    inside, before = probability > 0.5, (np.inf, np.inf)
    for _ in range(ROUNDS):
        levels = medians(probability[::4, ::4], inside[::4, ::4])
        if np.abs(np.subtract(levels, before)).max() < TOLERANCE:
            break
        graph, before = maxflow.Graph[float](probability.size, 2 * probability.size), levels
        nodes = graph.add_grid_nodes(probability.shape)
        graph.add_grid_edges(nodes, weight, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
        graph.add_grid_tedges(nodes, *(np.abs(probability - level) for level in levels))
        graph.maxflow()
        inside = graph.get_grid_segments(nodes)
    return inside


def measure() -> list[Row]:
    probability = noisy_map(make_phantom(41).labels == TUMOUR, 0)
    valid = np.ones(probability.shape, bool)
    contenders = (
        lambda: active_contour(probability, valid, WEIGHT),
        lambda: graph_cut_contour(probability, WEIGHT),
    )
    times, energies = [], []
    for contender in contenders:
        energies.append(energy(probability, contender(), WEIGHT))
        laps = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            contender()
            laps.append(1000 * (time.perf_counter() - start))
        times.append(float(np.median(laps)))
    excess = energies[0] / energies[1] - 1
    if excess > 0.01:
        raise RuntimeError(f"The contour's energy is {excess:.1%} above the graph cut's.")
    return [Row("contour", *times, "ms", 10, f"PyMaxflow; our energy is {excess:+.2%} beside it")]
