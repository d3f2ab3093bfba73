"""Stages by name: the built-in ones, those of other packages, and those that the rig file names."""

import pkgutil
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from ..protocols.errors import InputError
from ..protocols.model import Model
from .stage import Stage

STAGES = {
    "calibrate": "bandloom.pipeline.calibrate:Calibrate",
    "register": "bandloom.pipeline.register:Register",
    "assess": "bandloom.pipeline.quality:Assess",
    "classify": "bandloom.pipeline.classify:Classify",
}


def stage_class(name: str) -> Any:
    known = {each.name: each.value for each in entry_points(group="bandloom.stages")} | STAGES
    if name not in known and ":" not in name:
        raise InputError(f"There is no stage '{name}'; there are {', '.join(sorted(known))}.")
    try:
        return pkgutil.resolve_name(known.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Stage '{name}' cannot be loaded: {error}.") from None


class StageMaker:
    """`classify` is made once, from the model, and is left out for images that the model is not for."""

    def __init__(self, model: Model | None, names: Sequence[str]) -> None:
        self.names = names
        self._classes = {name: stage_class(name) for name in names}
        self._classify = self._classes["classify"](model) if model and "classify" in names else None

    def stages(self, classified: bool) -> list[Stage]:
        classify = self._classify if classified else None
        made = (classify if name == "classify" else self._classes[name]() for name in self.names)
        return [stage for stage in made if stage]
