"""Oxygen saturation beside a random forest and Beer-Lambert fits, on other Monte Carlo tissue."""

import time
from collections.abc import Callable
from itertools import product

import numpy as np
from sklearn.ensemble import RandomForestRegressor

import bandloom
from bandloom.pipeline.physiology.inverse import STEPS, fit_inverse
from bandloom.pipeline.physiology.tissue import Band, population
from bandloom.simulators.phantom import FULL_SHAPE
from benchmarks.rows import Row
from tests.support.monte_carlo_tissue import BANDS_NM, HELD_OUT, THICK_SKIN, TONES, measured, scores, sites

SITES = 1000
FOREST_SPECTRA = 2500


def seconds(run: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def mean_free_absorbance(seen: np.ndarray) -> np.ndarray:
    absorbance = -np.log(seen)
    return absorbance - absorbance.mean(1, keepdims=True)


def trained_forest() -> RandomForestRegressor:
    """It learns from our model's tissues, through the very instrument that it is then tested with."""
    tissue, spectra = population(FOREST_SPECTRA)
    seen = measured(spectra / tissue.gain - tissue.surface)
    return RandomForestRegressor(n_jobs=-1, random_state=0).fit(mean_free_absorbance(seen), tissue.sto2[:, 0])


def accuracy_rows(forest: RandomForestRegressor) -> list[Row]:
    rows = []
    for (skin, anatomy), tone in product({"held out": HELD_OUT, "thick": THICK_SKIN}.items(), TONES):
        truth, spectra = sites(anatomy, tone, SITES, seed=1)
        seen = measured(spectra)
        for width_nm in (None, 10):
            inverse = fit_inverse(tuple(Band((nm,), width_nm) for nm in BANDS_NM), STEPS)
            sto2, sd = inverse.estimate(seen.T)[:, 0]
            found = scores(sto2, sd, truth["sto2"], seen)
            note = (
                "+- {spread:.2f}; bias {bias:+.1f}; {share:.0%} of sites; "
                "within one deviation {within_one:.0%}, two {within_two:.0%}; simulated"
            ).format(**found)
            name = f"physiology ({skin}, {tone}, width {'stated' if width_nm else 'unknown'}"
            theirs = (
                100 * np.abs(forest.predict(mean_free_absorbance(seen)) - truth["sto2"])[np.isfinite(sto2)]
            )
            rows += [
                Row(f"{name}, Beer-Lambert)", found["error"], found["beer_lambert"], "points", 4 / 3, note),
                Row(f"{name}, forest)", found["error"], theirs.mean(), "points", 1, "On the same sites"),
            ]
    return rows


def speed_rows(forest: RandomForestRegressor) -> list[Row]:
    # Patches of one tissue, as in a real view: a forest is quicker where neighbours take the same branches.
    spectra = np.vstack([sites(HELD_OUT, tone, SITES, seed=1)[1] for tone in TONES])
    rows, columns = np.indices(FULL_SHAPE) // 32
    patches = np.random.default_rng(0).integers(len(spectra), size=(rows.max() + 1, columns.max() + 1))
    seen = measured(spectra)[patches[rows, columns].ravel()]
    seen *= 1 + 0.01 * np.random.default_rng(1).standard_normal(seen.shape, np.float32)
    planes, bands = np.ascontiguousarray(seen.T), tuple(Band((nm,)) for nm in BANDS_NM)
    inverse = fit_inverse(bands, STEPS)
    ours = seconds(lambda: inverse.estimate(planes), 5)
    peer = seconds(lambda: forest.predict(mean_free_absorbance(seen)), 2)
    fitting = seconds(lambda: fit_inverse.__wrapped__(bands))
    cube = planes.reshape(-1, *FULL_SHAPE)
    whole = seconds(lambda: bandloom.physiology(cube, wavelengths=BANDS_NM), 2)
    size = "{} x {} pixels of {} bands".format(*FULL_SHAPE, len(bands))
    return [
        Row("physiology", ours, peer, "s", 50, f"{size} in memory; our ten maps against its one"),
        Row("physiology (bl.physiology)", whole, peer, "s", None, "Ours also registers the bands"),
        Row("physiology (fitting)", fitting, seconds(trained_forest), "s", None, "Once for a set of bands"),
    ]


def measure() -> list[Row]:
    forest = trained_forest()
    return [*speed_rows(forest), *accuracy_rows(forest)]
