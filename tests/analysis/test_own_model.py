"""The user's own scikit-learn classifiers and ONNX networks."""

import io
import sys
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import bandloom as bl
from bandloom.cli.models.estimators import parse_method, parse_methods
from bandloom.store.model import model_from_bytes, model_to_bytes
from bandloom.store.tables.study import Entry
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy, toy_example

BANDS = len(WAVELENGTHS)


def mislabelled(seed, classes):
    """A third of the labels are drawn at random, so that trees disagree and their votes tie."""
    (values, labels), rng = toy(seed, (24, 36), classes), np.random.default_rng(seed)
    labels = np.where(rng.random(labels.shape) < 1 / 3, rng.choice(classes, labels.shape), labels)
    return bl.Example(ArrayCube(values), labels, str(seed))


@pytest.fixture(scope="module")
def forest():
    return bl.train([toy_example(seed) for seed in range(3)], method=RandomForestClassifier(10))


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (RandomForestClassifier(10), (3, 7)),
        (RandomForestClassifier(10), (3, 7, 300)),
        (make_pipeline(StandardScaler(), PCA(4), SVC()), (3, 7, 9)),
    ],
)
def test_a_saved_model_gives_scikit_learns_own_labels(estimator, classes, tmp_path):
    model = bl.train([mislabelled(seed, classes) for seed in range(2)], method=estimator)
    model.save(tmp_path / "own.model")
    values, _ = toy(9, classes=classes)
    labels = bl.classify(ArrayCube(values, sweep="lines"), tmp_path / "own.model").labels
    asked = labels > 0
    assert asked.mean() > 0.97 and model.header.validation == "subjects"
    assert np.mean(labels[asked] == model.estimator.predict(values[:, asked].T)) >= 0.999
    assert not hasattr(estimator, "classes_")
    endings = {name.rpartition(".")[2] for name in zipfile.ZipFile(tmp_path / "own.model").namelist()}
    assert endings == {"json", "npy", "onnx"}


def test_glare_and_unfamiliar_spectra_stay_unclassified(forest):
    values, truth = toy(9)
    values[:, 5:25, 5:25], values[::2, 30:40, 40:50] = np.nan, 3
    labels = bl.classify(ArrayCube(values), forest).labels
    assert not labels[12:18, 12:18].any() and not labels[30:40, 40:50].any()
    assert np.mean(labels[42:] == truth[42:]) > 0.99


def test_a_change_of_light_is_corrected_before_the_forest_is_asked(forest):
    values, truth = toy(9)
    values[7] *= 0.75
    found = bl.classify(ArrayCube(values), forest)
    assert found.header.corrections and np.mean(found.labels == truth) > 0.99


def test_a_frozen_estimator_is_not_fitted_again():
    values, labels = toy(8)
    backwards = LogisticRegression(C=100).fit(values.reshape(BANDS, -1).T, 10 - labels.ravel())
    model = bl.train([toy_example(0), toy_example(1)], method=FrozenEstimator(backwards))
    assert model.header.accuracy < 0.05


def test_a_study_compares_it_with_our_methods():
    entries = [Entry(str(n), each.cube, each.labels) for n, each in enumerate(map(toy_example, range(3)))]
    results = bl.evaluate(bl.Study(entries), 7, [LogisticRegression(C=100), "linear"]).results
    assert [each.method for each in results] == ["LogisticRegression(C=100)", "linear"]
    assert results[0].metrics.estimate("sensitivity").value > 0.98


class Homemade(TransformerMixin, BaseEstimator):
    def fit(self, spectra, labels=None):
        raise AssertionError("it was trained")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (make_pipeline(Homemade(), SVC()), "^Homemade cannot be stored.*no ONNX converter"),
        (make_pipeline(StandardScaler(), FunctionTransformer(np.log), SVC()), "^FunctionTransformer cannot"),
        (LinearRegression(), "not a classifier"),
        (SVC, "a classifier such as"),
        ("SVC(C=10)", "There is no method"),
        ("absent.onnx", "cannot be read"),
    ],
)
def test_what_cannot_be_stored_is_refused_before_a_cube_is_read(method, message):
    with pytest.raises(bl.InputError, match=message):
        bl.train([toy_example(0)], method=method, progress=lambda *_: pytest.fail("a cube was read"))


def network(shape=(BANDS,), weights=None):
    """A linear layer. Its first class is darker than the second in band 2, and brighter in band 7."""
    if weights is None:
        weights = np.zeros(BANDS)
        weights[[2, 7]] = 100 / 0.34, -100 / 0.44
    matrix = np.column_stack([np.zeros(weights.size), weights.ravel()]).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["y"])],
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", *shape])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 2])],
        [numpy_helper.from_array(matrix, "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def trained(graph, tmp_path):
    (tmp_path / "net.onnx").write_bytes(graph.SerializeToString())
    return bl.train([toy_example(0), toy_example(1)], method=tmp_path / "net.onnx")


@pytest.mark.parametrize("shape", [(BANDS,), (1, BANDS)])
def test_a_network_on_spectra(shape, tmp_path):
    model, (values, truth) = trained(network(shape), tmp_path), toy(9)
    result = bl.classify(ArrayCube(values), model_from_bytes(model_to_bytes(model)))
    assert np.mean(result.labels == truth) > 0.99
    np.testing.assert_allclose(np.nansum(result.probabilities, axis=0)[result.labels > 0], 1, atol=1e-5)


@pytest.mark.parametrize("bands_last", [False, True])
def test_a_network_on_patches_sees_the_neighbours_where_they_are(bands_last, tmp_path):
    weights = np.zeros((BANDS, 5, 5))
    weights[[2, 7], 2, 4] = 100 / 0.34, -100 / 0.44
    weights = np.moveaxis(weights, 0, -1) if bands_last else weights
    values, truth = toy(9)
    labels = bl.classify(ArrayCube(values), trained(network(weights.shape, weights), tmp_path)).labels
    assert np.mean(labels[:, :-2] == truth[:, 2:]) > 0.99 and np.mean(labels[:, -2:] == truth[:, -2:]) > 0.99


def with_outside_weights():
    graph = network()
    onnx.external_data_helper.set_external_data(graph.graph.initializer[0], "weights.bin")
    return graph


def with_foreign_operator():
    graph = network()
    graph.graph.node[0].domain = "com.example"
    return graph


@pytest.mark.parametrize(
    ("make", "message"),
    [(with_outside_weights, "weights in another file"), (with_foreign_operator, "Flatten is from")],
)
def test_a_graph_may_load_nothing_else(make, message, forest, tmp_path):
    with pytest.raises(bl.InputError, match=message):
        trained(make(), tmp_path)
    original, changed = zipfile.ZipFile(io.BytesIO(model_to_bytes(forest))), io.BytesIO()
    with zipfile.ZipFile(changed, "w") as archive:
        for name in original.namelist():
            archive.writestr(name, make().SerializeToString() if "onnx" in name else original.read(name))
    with pytest.raises(bl.InputError, match=message):
        model_from_bytes(changed.getvalue())


def test_a_network_for_other_bands_is_refused(tmp_path):
    with pytest.raises(bl.InputError, match=r"takes inputs of \[7\], but the cubes have 20 bands"):
        trained(network((7,), np.ones(7)), tmp_path)


def test_the_missing_extra_is_named(forest, monkeypatch):
    data = model_to_bytes(forest)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(bl.InputError, match=r"bandloom\[onnx\]"):
        model_from_bytes(data)


def test_the_command_line_reads_estimators():
    *names, pipeline = parse_methods(
        ["linear, default", "make_pipeline(StandardScaler, SVC(C=10, tol=1e-2))"]
    )
    assert names == ["linear", "default"] and (pipeline[-1].C, pipeline[-1].tol) == (10, 0.01)
    assert isinstance(parse_method("RandomForestClassifier"), RandomForestClassifier)


@pytest.mark.parametrize(
    "text",
    ["print(1)", "os.getcwd()", "SVC(C=len('a'))", "SVC(", "SVC(c=1)", "make_pipeline(SVC, memory='a')"],
)
def test_the_command_line_runs_no_code(text):
    with pytest.raises(bl.InputError, match="cannot be read"):
        parse_method(text)
