"""Stages by name: the built-in ones, those of other packages, and those that the rig file names."""

import inspect
import pkgutil
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from ..protocols.errors import InputError
from ..protocols.models.model import Model
from .scan_stage import ScanStage
from .stage import Stage

STAGES = {
    "calibrate": "bandloom.pipeline.calibrate:Calibrate",
    "register": "bandloom.pipeline.register:Register",
    "assess": "bandloom.pipeline.quality:Assess",
    "ratio": "bandloom.pipeline.products.ratio:RedToGreen",
    "covariance": "bandloom.pipeline.classification.covariance:Covariance",
    "classify": "bandloom.pipeline.classify:Classify",
}
# What `classify` stands for with a model that judges regions.
REGION_STAGE = "bandloom.pipeline.regions.stages:ClassifyRegions"


def stage_class(name: str) -> Any:
    installed = () if name in STAGES else entry_points(group="bandloom.stages")
    known = {each.name: each.value for each in installed} | STAGES
    if name not in known and ":" not in name:
        raise InputError(f"There is no stage '{name}'; there are {', '.join(sorted(known))}.")
    try:
        found = pkgutil.resolve_name(known.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Stage '{name}' cannot be loaded: {error}.") from None
    if not (isinstance(found, type) and issubclass(found, Stage | ScanStage)):
        raise InputError(f"Stage '{name}' must be a subclass of Stage or of ScanStage.")
    if inspect.isabstract(found) or not hasattr(found, "topic"):
        raise InputError(f"Stage '{name}' needs a `topic` and a method `push`.")
    return found


class StageMaker:
    """`classify` is made once, from the model, and is left out for images that the model is not for."""

    def __init__(self, model: Model | None, names: Sequence[str]) -> None:
        self.names = names
        self._classes = {name: stage_class(name) for name in names}
        if model and model.header.kind == "regions":
            self._classes["classify"] = stage_class(REGION_STAGE)
        self._classify = self._classes["classify"](model) if model and "classify" in names else None

    @property
    def prepared_topic(self) -> str | None:
        """That of the last stage here which calibrates or registers."""
        names = [name for name in self.names if name in ("calibrate", "register")]
        return self._classes[names[-1]].topic if names else None

    def stages(self, classified: bool) -> list[Stage]:
        """The chain of one image."""
        return self._make(Stage, self.names, classified)

    def classifier(self) -> list[Stage]:
        """The chain of an image that is prepared already."""
        return self._make(Stage, ["classify"])

    def scan_stages(self, classified: bool) -> list[ScanStage]:
        return self._make(ScanStage, self.names, classified)

    def _make(self, kind: type, names: Sequence[str], classified: bool = True) -> list[Any]:
        classify = self._classify if classified else None
        makers = {name: type(classify) if name == "classify" else self._classes[name] for name in names}
        return [
            classify if name == "classify" else makers[name]()
            for name in names
            if issubclass(makers[name], kind)
        ]
