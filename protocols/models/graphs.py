"""Checks that an ONNX graph holds only arithmetic, so that running it loads no other file and no code."""

import importlib
import os
from collections.abc import Iterator
from typing import Any

from ..errors import InputError

GRAPH = "graph.onnx"
# Other domains have operators that load libraries, or compiled code.
DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


def onnx_module(name: str) -> Any:
    """Imports a module of the `onnx` extra, and names the extra if it is missing."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"scikit-learn and ONNX models need an extra ({error}): `pip install 'bandloom[onnx]'`."
        ) from None


def checked_graph(data: bytes) -> Any:
    """Parses a graph. Raises `ValueError`, saying why, unless it is whole and harmless."""
    onnx = onnx_module("onnx")
    try:
        model = onnx.ModelProto.FromString(data)
    except onnx_module("google.protobuf.message").DecodeError:
        raise ValueError("its graph is not ONNX") from None
    if not model.graph.node:
        raise ValueError("its graph is empty")
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise ValueError("it keeps weights in another file; export it with them inside")
        if isinstance(part, onnx.NodeProto) and (part.domain not in DOMAINS or part.op_type == "Loop"):
            why = "might never end" if part.domain in DOMAINS else f"is from '{part.domain}', not standard"
            raise ValueError(f"its operator {part.op_type} {why}")
    return model


def _parts(message: Any) -> Iterator[Any]:
    """Yields a message and every one within it, since graphs and tensors nest in attributes and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(each)
