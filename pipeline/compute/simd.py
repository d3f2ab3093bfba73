"""The hand-written LLVM IR, as intrinsics for kernels.

It names no processor's own instructions, so it compiles for ARM too. `benchmarks/run.py intrinsics` sets each
beside the plain loop: one that users do not gain from does not belong here.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# Sums that run side by side, since each addition must wait for the one before it.
_CHAINS = 4


def masked_dot(length: int) -> Any:
    """Builds an intrinsic that sums the products of three contiguous float32 rows of this length.

    The order is fixed, so it rounds alike on every processor and in every process. With `fastmath` the
    compiler chooses the order, and chooses differently for code that it caches.
    """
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


def batch_adder(lanes: int) -> Any:
    """Builds an intrinsic that adds a batch of bands to this many pixels of every plane, in registers.

    Left to itself, the compiler reads the bands again for each plane, and takes twice as long.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index, batch = ir.VectorType(ir.FloatType(), lanes), cgutils.intp_t, signature.args[0]
        means, weights, planes = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (1, 2, 3)
        )
        count, pixels = cgutils.unpack_tuple(builder, planes.shape)

        def pixels_at(array: Any, offset: Any) -> Any:
            return builder.bitcast(
                builder.gep(array.data, [builder.add(offset, arguments[4])]), vector.as_pointer()
            )

        def in_all_lanes(array: Any, offset: Any) -> Any:
            first = builder.insert_element(
                vector(None), builder.load(builder.gep(array.data, [offset])), index(0)
            )
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        def add(plane: Any, terms: list[Any]) -> None:
            row, target = builder.mul(plane, index(len(terms))), pixels_at(planes, builder.mul(plane, pixels))
            terms = [
                builder.fmul(term, in_all_lanes(weights, builder.add(row, index(slot))))
                for slot, term in enumerate(terms)
            ]
            while len(terms) > 1:
                terms = [builder.fadd(*pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
            builder.store(builder.fadd(builder.load(target, align=4), terms[0]), target, align=4)

        centred = []
        for slot, band in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            source = pixels_at(context.make_array(batch.dtype)(context, builder, band), index(0))
            centred.append(builder.fsub(builder.load(source, align=4), in_all_lanes(means, index(slot))))
        last = builder.sub(count, index(1))
        with cgutils.for_range(builder, last) as loop:
            add(loop.index, centred)
        add(last, [builder.fmul(each, each) for each in centred])
        return context.get_dummy_value()

    @intrinsic
    def adder(_: Any, values: Any, means: Any, weights: Any, planes: Any, start: Any) -> Any:
        if all(
            each.dtype == types.float32 and each.layout == "C" for each in (values[0], means, weights, planes)
        ):
            return types.void(values, means, weights, planes, types.intp), build
        return None

    return adder


def _build_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    frame, row, column = context.make_array(signature.args[0])(context, builder, arguments[0]), *arguments[1:]
    offset = builder.add(builder.mul(row, builder.extract_value(frame.shape, 1)), column)
    address = builder.bitcast(builder.gep(frame.data, [offset]), cgutils.voidptr_t)
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    # To be read, kept in every level of the cache, and data rather than code.
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [address, flag(0), flag(3), flag(1)])
    return context.get_dummy_value()


def _type_prefetch(_: Any, frame: Any, row: Any, column: Any) -> Any:
    return types.void(frame, types.intp, types.intp), _build_prefetch


prefetch: Any = intrinsic(_type_prefetch)
"""`prefetch(frame, row, column)` starts to load that pixel. One outside the frame does no harm."""
