"""Stages by name: the built-in ones, those of other packages, and those that the rig file names."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..protocols.errors import InputError
from ..protocols.rig import HostSpec, Rig
from .scan_stage import ScanStage
from .stage import Stage

STAGES = {
    "calibrate": "bandloom.pipeline.calibrate:Calibrate",
    "register": "bandloom.pipeline.register:Register",
    "assess": "bandloom.pipeline.quality:Assess",
    "ratio": "bandloom.pipeline.products.ratio:RedToGreen",
    "indices": "bandloom.pipeline.products.indices:Indices",
    "physiology": "bandloom.pipeline.products.physiology:Physiology",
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
    module, _, attribute = known.get(name, name).rpartition(":")
    if module.endswith(".py"):
        file = Path(module).absolute()
        sys.path += {str(file.parent)} - set(sys.path)
        module = file.stem
    try:
        found = pkgutil.resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Stage '{name}' cannot be loaded: {error}.") from None
    if not (isinstance(found, type) and issubclass(found, Stage | ScanStage)):
        raise InputError(f"Stage '{name}' must be a subclass of Stage or of ScanStage.")
    if inspect.isabstract(found) or not hasattr(found, "topic"):
        raise InputError(f"Stage '{name}' needs a `topic` and a method `push`.")
    if any(field.is_required() for field in found.Options.model_fields.values()):
        raise InputError(f"Stage '{name}' needs a default for each of its options.")
    return found


def with_added(own: Sequence[str], added: Sequence[str], hosts: Mapping[str, HostSpec]) -> tuple[str, ...]:
    """Gives a host's stages for a plan: those that it adds, and no host runs, follow the preparing ones."""
    running = [name for host in hosts.values() for name in host.stages]
    last = "register" if "register" in running else "calibrate"
    new = [name for name in dict.fromkeys(added) if name not in running]
    return tuple(name for each in own for name in ((each, *new) if each == last else (each,)))


def check_options(
    rig: Rig, options: Mapping[str, Mapping[str, Any]], source: str, added: Sequence[str] = ()
) -> None:
    """Refuses options that the rig's stages do not take. Only a stage that the rig names is imported."""
    hosts = rig.stage_hosts
    names = [name for host in hosts.values() for name in with_added(host.stages, added, hosts)]
    if missing := set(added) - set(names):
        raise InputError(
            f"{source} adds the stage '{missing.pop()}', but the rig calibrates no frames for it."
        )
    for name, own in options.items():
        if name not in names:
            raise InputError(f"{source} has stage_options for '{name}'; the rig runs {', '.join(names)}.")
        merged = {**rig.stage_options.get(name, {}), **own}
        stage_class(name).Options.parse(merged, f"{source}'s stage_options for '{name}'")
