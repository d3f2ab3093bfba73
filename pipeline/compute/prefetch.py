"""For kernels that jump about in memory, where the processor cannot guess what they will need next."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    frame, row, column = context.make_array(signature.args[0])(context, builder, arguments[0]), *arguments[1:]
    offset = builder.add(builder.mul(row, builder.extract_value(frame.shape, 1)), column)
    address = builder.bitcast(builder.gep(frame.data, [offset]), cgutils.voidptr_t)
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    # To be read, kept in every level of the cache, and data rather than code.
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [address, flag(0), flag(3), flag(1)])
    return context.get_dummy_value()


def _typed(_: Any, frame: Any, row: Any, column: Any) -> Any:
    return types.void(frame, types.intp, types.intp), _build


prefetch: Any = intrinsic(_typed)
"""`prefetch(frame, row, column)` starts to load that pixel. One outside the frame does no harm."""
