"""A vector sum whose order is fixed, so that it rounds alike on every processor and in every process.

With `fastmath` the compiler chooses the order, and chooses differently for code that it caches.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 16
# Sums that run side by side, since each addition must wait for the one before it.
_CHAINS = 4


def masked_dot(length: int) -> Any:
    """For kernels: the sum of the products of three contiguous float32 rows of this length."""
    if length % (LANES * _CHAINS):
        raise ValueError(f"{length} values do not fill the lanes.")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        rows = [
            builder.bitcast(context.make_array(kind)(context, builder, row).data, vector.as_pointer())
            for kind, row in zip(signature.args, arguments, strict=True)
        ]
        sums = []
        for step in range(length // LANES):
            first, second, mask = (builder.load(builder.gep(row, [index(step)]), align=4) for row in rows)
            product = builder.fmul(builder.fmul(first, second), mask)
            sums.append(product if step < _CHAINS else builder.fadd(sums[-_CHAINS], product))
        total = builder.fadd(builder.fadd(sums[-4], sums[-3]), builder.fadd(sums[-2], sums[-1]))
        for gap in (8, 4, 2, 1):
            partners = ir.Constant(ir.VectorType(index, LANES), (np.arange(LANES) ^ gap).tolist())
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return builder.extract_element(total, index(0))

    @intrinsic
    def dot(_: Any, first: Any, second: Any, mask: Any) -> Any:
        if all(row.dtype == types.float32 and row.layout == "C" for row in (first, second, mask)):
            return types.float32(first, second, mask), build
        return None

    return dot
