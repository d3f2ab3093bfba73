"""The stages that a scan goes through unless told otherwise."""

from ..protocols.model import Model
from . import calibrate, classify, register
from .stage import Stage


def default_chain(model: Model | None) -> list[Stage]:
    """Calibration and registration, then classification if there is a model."""
    stages: list[Stage] = [calibrate.Calibrate(), register.Register()]
    return stages if model is None else [*stages, classify.Classify(model)]


def warm_up() -> None:
    """Compiles every stage's kernels, so that no scan waits for the compiler."""
    for module in (calibrate, register, classify):
        module.warm_up()
