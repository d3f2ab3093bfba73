"""Compiles numba kernels, with a cache that is never out of date and never stops the program."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Compiles a function to run without the GIL. `options` are those of `numba.njit`."""

    def compile_lazily(function: Function) -> Function:
        kernel: Any = numba.njit(nogil=True, **options)(function)  # noqa: TID251
        # numba raises this where it can write to no folder; each process then compiles for itself.
        with suppress(RuntimeError):
            kernel._cache = _Cache(function)
        return kernel

    return compile_lazily


class _Cache(FunctionCache):
    """A kernel cache whose key covers the kernel's callees and constants.

    numba's own looks only at a kernel's file, though its callees and constants are compiled in.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        digest = hashlib.sha256(b"\0".join(_ingredients(self._py_func, set())))
        return *super()._index_key(sig, codegen), digest.hexdigest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A file that was cut short can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def _ingredients(value: Any, seen: set[FunctionType]) -> Iterator[bytes]:
    """Lists the source files and constants that are compiled into a kernel which uses `value`."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # A kernel or an intrinsic.
    if isinstance(value, np.ndarray | np.generic):
        yield value.tobytes()
    elif isinstance(value, tuple | int | float | str):
        yield repr(value).encode()
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        yield _file_digest(inspect.getfile(value))
        names = sorted(_names(value.__code__))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        used += [cell.cell_contents for cell in value.__closure__ or ()]
        for each in used:
            if not isinstance(each, ModuleType):
                yield from _ingredients(each, seen)
            elif each.__name__.split(".")[0] == value.__module__.split(".")[0]:
                for name in names:
                    yield from _ingredients(vars(each).get(name), seen)


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
