import json
import tracemalloc

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment, minimize, nnls
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from bandloom.analysis.cubes import open_image
from bandloom.analysis.reports.exports import mean_spectra
from bandloom.analysis.unmixing import pixels as passes
from bandloom.analysis.unmixing.consistency import compare_samples
from bandloom.analysis.unmixing.estimators import InfomaxICA, KnownSpectra, SpectralNMF
from bandloom.analysis.unmixing.infomax import infomax
from bandloom.analysis.unmixing.pixels import control_spectrum, table_spectra
from bandloom.analysis.unmixing.unmix import unmix, unmix_known
from bandloom.pipeline.classification.covariance import Covariance
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import Finding, Frame, FrameHeader
from bandloom.store.labels import Labels
from bandloom.store.scan.results import save_finding
from bandloom.store.scan.writer import write_scan
from tests.rigs import bandloom
from tests.shared_data import shared
from tests.toy_cubes import WAVELENGTHS, ArrayCube

SPECTRA = np.exp(-(((np.arange(20) - np.array([[4], [9], [14]])) / 4) ** 2))


class LineCube(ArrayCube):
    def __init__(self, values, wavelengths=WAVELENGTHS, missing=()):
        super().__init__(values, wavelengths)
        self.image, self.missing = self.image.replace(sweep="lines"), missing

    def frames(self):
        lines = (line for line in range(self.values.shape[1]) if line not in self.missing)
        for number, line in enumerate(lines):
            yield Frame(FrameHeader(number=number, acquisition="cube", index=line), self.values[:, line])


def scene(seed=0, shape=(81, 96)):
    """Values, and the sparse amounts of the three spectra in them."""
    rng = np.random.default_rng(seed)
    fields = gaussian_filter(rng.normal(size=(3, *shape)), (0, 1.5, 1.5))
    amounts = np.maximum(fields / fields.std() - 0.5, 0)
    values = np.tensordot(SPECTRA.T, amounts, 1) + rng.normal(0, 0.01, (20, *shape))
    return values.astype(np.float32), amounts


def matched(found, truth):
    correlations = np.corrcoef(found, truth)[: len(found), len(found) :]
    return correlations[linear_sum_assignment(correlations, maximize=True)]


def halved(values):
    sigma = 2 / np.sqrt(8 * np.log(2))
    return gaussian_filter(values, sigma, mode="nearest", radius=2, axes=(1, 2))[:, ::2, ::2]


def stored(path, cube):
    write_scan(path, cube.image, cube.frames())
    return path


@pytest.mark.parametrize("kind", [ArrayCube, LineCube])
@pytest.mark.parametrize("shape", [(81, 96), (10, 7), (1, 9), (2, 3)])
def test_halving_agrees_with_scipy(kind, shape):
    values, _ = scene(shape=shape)
    expected = halved(values).reshape(20, -1)
    assert passes.PixelReader(kind(values), 1).gather(np.arange(expected.shape[1])) == pytest.approx(
        expected, abs=1e-5
    )


def test_pca_agrees_with_scikit_learn_and_stops_at_98_percent():
    values, _ = scene()
    found, peer = unmix(ArrayCube(values), "pca"), PCA(0.98).fit(halved(values).reshape(20, -1).T)
    expected = peer.components_ * np.sqrt(peer.explained_variance_)[:, None]
    assert np.abs(found.spectra) == pytest.approx(np.abs(expected), abs=1e-3)
    assert found.explained_variance == pytest.approx(peer.explained_variance_ratio_.sum(), abs=1e-4)


def test_infomax_finds_the_optimum_that_scipy_does():
    rng = np.random.default_rng(0)
    white = PCA(whiten=True).fit_transform(rng.gamma(0.7, size=(3000, 3)) @ rng.normal(size=(3, 3))).T

    def loss(flat):
        weights = flat.reshape(3, 4)
        units = weights[:, :3] @ white + weights[:, 3:]
        return 2 * np.logaddexp(units / 2, -units / 2).sum(0).mean() - np.linalg.slogdet(weights[:, :3])[1]

    expected = minimize(loss, np.eye(3, 4).ravel()).x.reshape(3, 4)[:, :3]
    weights, converged = infomax(white)
    assert converged
    assert np.sort(np.abs(weights @ np.linalg.inv(expected))) == pytest.approx(
        np.tile([0, 0, 1], (3, 1)), abs=0.01
    )


def test_amounts_agree_with_scipy():
    rng = np.random.default_rng(0)
    spectra = np.exp(-(((np.arange(30) - rng.uniform(0, 30, (7, 1))) / 6) ** 2))
    rows = np.vstack(
        [rng.normal(0.3, 1, (300, 7)) @ spectra + rng.normal(0, 0.1, (300, 30)), spectra, np.zeros(30)]
    )
    expected = np.array([nnls(spectra.T, row)[0] for row in rows])
    assert KnownSpectra(spectra).fit_transform(rows) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["ica", "nmf"])
@pytest.mark.parametrize("kind", [ArrayCube, LineCube])
def test_sources_are_found_despite_gaps_and_sampling(kind, method, monkeypatch):
    monkeypatch.setattr(passes, "SAMPLE_VALUES", 20_000)
    values, amounts = scene(shape=(128, 130))
    values[0], values[7, 40, 40] = np.nan, np.nan
    found = unmix(kind(values), method)
    valid = np.isfinite(found.maps[0])
    assert found.unused_bands == (0,)
    assert not valid[20, 20] and (~valid).sum() == 9
    assert matched(found.spectra[:, 1:], SPECTRA[:, 1:]).min() > 0.98
    assert matched(found.maps[:, valid], halved(amounts)[:, valid]).min() > 0.98


def test_masks_back_projection_and_overlap():
    values, amounts = scene()
    found = unmix(ArrayCube(values))
    best = found.best_match(amounts[1] > 1)
    assert found.spectra[best].argmax() == 9
    plane = found.maps[best]
    assert (found.masks[best] == ((plane - plane.mean()) / plane.std() > 1.5)).all()
    true = halved(amounts)[1]
    assert found.back_projected[best] == pytest.approx(
        (true[found.masks[best]].mean() - true.mean()) * SPECTRA[1], abs=0.1
    )


def test_ica_is_more_consistent_across_samples_than_pca():
    scenes = [scene(seed) for seed in range(3)]
    cubes, regions = [ArrayCube(values) for values, _ in scenes], [amounts[1] > 1 for _, amounts in scenes]
    results = compare_samples(cubes, regions)
    ica = results["ica"]
    assert ica.mean_correlation > max(0.99, results["pca"].mean_correlation)
    assert ica.variation[9] == pytest.approx(np.std(ica.spectra[:, 9], ddof=1) / np.mean(ica.spectra[:, 9]))
    with pytest.raises(InputError, match="other wavelengths"):
        compare_samples([cubes[0], ArrayCube(scenes[1][0], tuple(range(400, 420)))], regions[:2])


def test_memory_stays_far_below_the_cube(monkeypatch):
    monkeypatch.setattr(passes, "SAMPLE_VALUES", 100_000)
    values = np.tile(scene(shape=(200, 200))[0], (10, 1, 1))
    unmix(ArrayCube(values[:20]))
    for kind in (ArrayCube, LineCube):
        tracemalloc.start()
        unmix(kind(values, None), components=3, halve=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < values.nbytes / 3


def findings(cube):
    return [output for _, output in run_stages([Covariance()], cube) if isinstance(output, Finding)]


def test_live_covariance_is_used_only_for_the_frames_that_it_saw(tmp_path):
    values, _ = scene()
    values[19], values[3, :, 50] = np.nan, np.nan
    assert findings(ArrayCube(values)) == []
    scan = stored(tmp_path / "a.zarr", LineCube(values))
    without = unmix(open_image(scan))
    save_finding(scan, *findings(LineCube(values)))
    live = unmix(open_image(scan))
    assert live.live_covariance and not without.live_covariance
    assert live.spectra == pytest.approx(without.spectra, abs=1e-3, nan_ok=True)
    save_finding(scan, *findings(LineCube(values, missing=range(60, 81))))
    assert not unmix(open_image(scan)).live_covariance


def test_the_finding_of_a_thousand_bands_is_small():
    values = np.random.default_rng(0).random((1000, 6, 60), np.float32)
    (finding,) = findings(LineCube(values, None))
    assert len(json.dumps(finding.value)) < 250_000


@pytest.mark.parametrize("step", [InfomaxICA(), SpectralNMF(3), KnownSpectra(SPECTRA)])
def test_estimators_work_in_a_pipeline(step):
    values, amounts = scene(shape=(40, 40))
    rows = values.reshape(20, -1).T
    assert (
        cross_val_score(make_pipeline(step, LogisticRegression()), rows, amounts[1].ravel() > 0.3, cv=2).min()
        > 0.95
    )
    assert step.fit_transform(rows) == pytest.approx(step.transform(rows), abs=1e-3)
    assert step.inverse_transform(step.transform(rows)) == pytest.approx(rows, abs=0.1)
    with pytest.raises(InputError, match="NaN"):
        step.transform(rows * np.nan)


def test_known_spectra_from_a_table(tmp_path):
    values, amounts = scene()
    table = tmp_path / "known.csv"
    np.savetxt(table, np.c_[WAVELENGTHS, SPECTRA.T][::-1], delimiter=",", header="nm,a,b,c", comments="")
    found = unmix_known(
        ArrayCube(values), table_spectra(table, ArrayCube(values)), mixing="linear", halve=False
    )
    assert found.names == ("a", "b", "c")
    assert found.maps == pytest.approx(amounts, abs=0.05)
    with pytest.raises(InputError, match="covers 500-690 nm"):
        table_spectra(table, ArrayCube(values, tuple(range(490, 510))))
    with pytest.raises(InputError, match="mixture of the others"):
        unmix_known(ArrayCube(values), {"a": SPECTRA[0], "twice": 2 * SPECTRA[0]}, mixing="linear")


@pytest.mark.parametrize("kind", [ArrayCube, LineCube])
def test_a_regions_mean_is_of_the_same_pixels_in_every_band(kind):
    values, _ = scene()
    regions = np.zeros(values.shape[1:], int)
    regions[:10, :10], regions[50:] = 4, 2
    expected = values[:, :10, :10].reshape(20, -1)[:, 1:].mean(axis=1)
    values[5, 0, 0] = values[7, :5, :10] = expected[7] = np.nan
    spectra = mean_spectra(kind(values), Labels(regions, {2: "whole", 4: "glaring"}))
    assert spectra["glaring"] == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert spectra["whole"] == pytest.approx(values[:, 50:].mean(axis=(1, 2)), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (np.ones_like, {}, "same spectrum"),
        (lambda values: values * np.nan, {}, "NaN"),
        (lambda values: values[:1].repeat(20, axis=0), {"components": 2}, "only 1 independent"),
        (lambda values: -np.abs(values), {"method": "nmf"}, "above zero"),
        (np.copy, {"components": 0}, "from 1 to"),
        (np.copy, {"method": "x"}, "no unmixing method"),
    ],
)
def test_bad_input_names_its_cause(change, options, cause):
    with pytest.raises(InputError, match=cause):
        unmix(ArrayCube(change(scene()[0])), **options)


def test_commands_compare_samples_and_list_regions(tmp_path):
    for seed in (0, 1):
        values, amounts = scene(seed)
        values[0] = np.nan
        stored(tmp_path / f"{seed}.zarr", ArrayCube(values))
        tifffile.imwrite(tmp_path / f"{seed}.tif", (amounts[1] > 1).astype("uint8"))
    cubes = ("0.zarr", "1.zarr")
    result = bandloom("unmix", *cubes, "--region", "0.tif", "--region", "1.tif", "--out", "o", cwd=tmp_path)
    assert result["consistency"]["ica"]["mean_correlation"] > 0.99
    assert result["spectra"][0][0] is None
    assert (tmp_path / "o" / "pca-correlations.csv").exists()
    bandloom(
        "region-spectra", *cubes, "--labels", "0.tif", "--labels", "1.tif", "--out", "t.csv", cwd=tmp_path
    )
    last = (tmp_path / "t.csv").read_text().splitlines()[-1].split(",")
    assert float(last[11]) == pytest.approx(values[9][amounts[1] > 1].mean(), rel=1e-5)


@pytest.mark.parametrize(("method", "least"), [("ica", 0.81), ("nmf", 0.90)])
def test_five_dyes_match_their_controls(method, least, tmp_path):
    mixture, *controls = sorted(shared("fluorescence-lsm-5dyes").glob("*.lsm"))
    result = bandloom("unmix", mixture, "--method", method, "--components", 5, "--out", tmp_path / "out")
    truth = np.array([tifffile.imread(path).mean(axis=(1, 2)) for path in controls])
    assert matched(np.array(result["spectra"]), truth).mean() >= least
    assert tifffile.imread(tmp_path / "out" / "maps.tif").shape == (5, 128, 128)
    assert matched([control_spectrum(open_image(controls[1]), open_image(mixture))], truth[1:2]) > 0.99
