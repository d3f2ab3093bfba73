"""Defines clients' keys, and messages as ZeroMQ parts: one JSON object, then raw pixels for each array."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import pydantic_core
from pydantic import Field, NonNegativeInt

from .. import errors
from ..base import FrozenModel, Name
from ..errors import BandloomError, InputError

if TYPE_CHECKING:
    import numpy as np

PROTOCOL_VERSION = 1
MAX_JSON_BYTES = 1 << 20
MAX_PART_BYTES = 256 << 20
OWNER = "owner"

Arrays = Sequence["np.ndarray"]


class ArrayLayout(FrozenModel):
    """Little-endian, in C order."""

    dtype: Literal["uint8", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64"]
    shape: tuple[NonNegativeInt, ...] = Field(max_length=4)


def encode(body: dict[str, Any], arrays: Arrays = ()) -> list[Any]:
    """The parts of a message. Pixels are not copied, so they must not change afterwards."""
    if not arrays:
        return [pydantic_core.to_json(body)]
    import numpy as np

    layouts = [{"dtype": array.dtype.name, "shape": array.shape} for array in arrays]
    raw = [np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for array in arrays]
    return [pydantic_core.to_json({**body, "arrays": layouts}), *raw]


def decode(parts: Sequence[Any], limit: int = MAX_JSON_BYTES) -> tuple[dict[str, Any], list["np.ndarray"]]:
    if not parts or len(parts[0]) > limit:
        raise InputError(f"A message starts with one JSON object of at most {limit} bytes.")
    try:
        body = pydantic_core.from_json(bytes(parts[0]), allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The message is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise InputError("The message is not a JSON object.")
    layouts = body.pop("arrays", [])
    if not isinstance(layouts, list) or len(layouts) != len(parts) - 1:
        raise InputError("The message's 'arrays' must list one layout for each further part.")
    return body, [
        _array(ArrayLayout.parse(layout, "arrays"), part)
        for layout, part in zip(layouts, parts[1:], strict=True)
    ]


def _array(layout: ArrayLayout, part: Any) -> "np.ndarray":
    import numpy as np

    dtype = np.dtype(layout.dtype).newbyteorder("<")
    raw = np.frombuffer(part, np.uint8)
    if raw.size != math.prod(layout.shape) * dtype.itemsize or max(layout.shape, default=0) > MAX_PART_BYTES:
        raise InputError(f"A part of {raw.size} bytes is not a {layout.dtype} array of shape {layout.shape}.")
    return raw.view(dtype).reshape(layout.shape)


class Failure(FrozenModel):
    """An error on its way to another process."""

    type: str
    message: str
    device: str | None = None
    """The device that failed, by its name in the rig file."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if not isinstance(error, BandloomError):
            return cls(type="BandloomError", message=f"{type(error).__name__}: {error}")
        known = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return cls(type=known.__name__, message=str(error), device=getattr(error, "device", None) or None)

    def error(self) -> BandloomError:
        kinds = {kind.__name__: kind for kind in BandloomError.__subclasses__()}
        error = kinds.get(self.type, BandloomError)(self.message)
        if isinstance(error, errors.DeviceError):
            error.device = self.device or ""
        return error


class ClientKey(FrozenModel):
    """The file that a client keeps. Whoever has it can do what the key allows."""

    name: Name
    server_key: str
    public_key: str
    secret_key: str = Field(repr=False)
    token: str = Field(repr=False)
    """For HTTP."""


class KnownKey(FrozenModel):
    """What the daemon keeps of a key: enough to recognise it, not to use it."""

    name: Name
    read_only: bool
    public_key: str
    token_sha256: str
