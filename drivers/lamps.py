"""A lamp that is switched by hand, and the levels of those that can be dimmed."""

from ..protocols.errors import InputError
from ..protocols.rig import LampSpec
from .options import read_options


def from_level(name: str, level: float, allowed: tuple[float, float]) -> float:
    if not 0 <= level <= 1:
        raise InputError(f"{name}: a level is from 0 to 1, not {level:g}.")
    return allowed[0] + level * (allowed[1] - allowed[0])


def to_level(value: float, allowed: tuple[float, float]) -> float:
    return (value - allowed[0]) / (allowed[1] - allowed[0]) if allowed[1] != allowed[0] else 1.0


class ManualLamp:
    identity = "lamp switched by hand"

    def __init__(self, name: str, spec: LampSpec) -> None:
        read_options(name, spec)
        if spec.port:
            raise InputError(f"{name}: it has a port, so name its driver too.")
        self._name = name

    def is_on(self) -> None:
        return None

    def switch(self, on: bool) -> None:
        raise InputError(f"{self._name}: switch it {'on' if on else 'off'} by hand.")

    def set_level(self, level: float) -> None:
        raise InputError(f"{self._name}: it can only be dimmed by hand.")

    def readings(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        """Does nothing, since it holds no port."""
