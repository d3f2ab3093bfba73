"""The table of training methods."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ...protocols.errors import InputError

if TYPE_CHECKING:
    from ...protocols.models.model import Model
    from ..training.examples import Example

# Name, then `module:object` relative to this folder.
METHODS = {
    "default": "pixels:DEFAULT",
    "linear": "pixels:LINEAR",
    "tensor-svm": "published:TENSOR_SVM",
    "spectrum-svm": "published:SPECTRUM_SVM",
    "spectrum-knn": "published:SPECTRUM_KNN",
    "pca-knn": "published:PCA_KNN",
    "mrmr-knn": "published:MRMR_KNN",
    "roi-lda": ".regions.unit:REGIONS",
    "roi-tree": ".regions.unit:REGIONS",
}


class Method(Protocol):
    def check(self, examples: "Sequence[Example]") -> None:
        """Raises `InputError` for whatever can be refused before a cube is read."""

    def extract(self, example: "Example", cubes: int, seed: int, on_frame: Callable[[], None]) -> Any: ...

    def fit(
        self, name: str, samples: Sequence[Any], seed: int, report: Callable[[float], None]
    ) -> "Model": ...

    def for_folds(self) -> "Method":
        """Gives models that classify alike, sooner, by sparing what only their users would want."""
        ...


class Estimator(Protocol):
    """A scikit-learn classifier or pipeline."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


MethodLike = str | Path | Estimator | None
"""A method's name, an ONNX network's file, or an estimator. Text never names code."""


def is_network(method: object) -> bool:
    return isinstance(method, Path) or (isinstance(method, str) and method.lower().endswith(".onnx"))


def method_name(method: MethodLike) -> str:
    """Gives a method's name in models and reports."""
    if method is None or isinstance(method, str | Path):
        return Path(str(method)).name if is_network(method) else str(method or "default")
    from .conversion import name_of

    return name_of(method)


def find_method(method: MethodLike) -> Method:
    if is_network(method):
        from .own import network_method

        return network_method(Path(str(method)))
    if not (method is None or isinstance(method, str)):
        if isinstance(method, type) or not hasattr(method, "get_params"):
            raise InputError("`method=` takes a name, an ONNX file, or a classifier such as `SVC(C=10)`.")
        from .own import estimator_method

        return estimator_method(method)
    if (method or "default") not in METHODS:
        raise InputError(f"There is no method '{method}' (known: {', '.join(METHODS)}).")
    module, attribute = METHODS[method or "default"].split(":")
    return getattr(importlib.import_module(f".{module}", __name__), attribute)
