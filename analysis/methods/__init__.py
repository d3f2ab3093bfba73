"""The table of training methods."""

import importlib
from collections.abc import Callable, Sequence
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


def find_method(name: str | None) -> Method:
    if (name or "default") not in METHODS:
        raise InputError(f"There is no method '{name}' (known: {', '.join(METHODS)}).")
    module, attribute = METHODS[name or "default"].split(":")
    return getattr(importlib.import_module(f".{module}", __name__), attribute)
