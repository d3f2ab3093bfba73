"""Linear features of each pixel's spectrum, summed up as the bands arrive."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..compute.buffers import kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .bands import Band

# The planes pass through the processor once for this many bands.
BATCH = 8
LANES = 16


class Projection:
    """Gives `weights @ (spectrum - mean)` and, as a last plane, that difference's squared length."""

    def __init__(self, weights: np.ndarray, mean: np.ndarray, planes: np.ndarray, late: int = 1) -> None:
        """Sums into `planes`: contiguous zeros, one plane more than there are rows of weights.

        `late` bands come with the last frame. All others are summed before it, so the map need not wait.
        """
        self._weights, self._mean = weights, mean
        self._planes, self._late = planes, late
        self._batch: list[Band] = []
        self._remaining = len(mean)

    @property
    def complete(self) -> bool:
        return self._remaining == 0

    def add(self, band: Band) -> None:
        """Ignores bands beyond those that the weights cover."""
        if band.position < len(self._mean):
            self._batch.append(band)
            self._remaining -= 1
            if len(self._batch) == BATCH or self._remaining == self._late:
                self._flush()

    def planes(self) -> np.ndarray:
        if self._batch:
            self._flush()
        return self._planes

    def _flush(self) -> None:
        bands, self._batch = self._batch, []
        # Only two sizes of batch are compiled. The last row weighs the squares.
        size, count = (1 if len(bands) == 1 else BATCH), len(bands)
        weights, means = np.zeros((len(self._planes), size), np.float32), np.zeros(size, np.float32)
        weights[:-1, :count], weights[-1, :count] = self._weights[:, [band.position for band in bands]], 1
        means[:count] = [self._mean_of(band) for band in bands]
        values = tuple(kernel_input(bands[min(slot, count - 1)].values).reshape(-1) for slot in range(size))
        planes = self._planes.reshape(len(self._planes), -1)
        pixels = planes.shape[1]
        in_halves(
            lambda part: _accumulate(values, means, weights, planes, part.start, part.stop), pixels, pixels
        )

    def _mean_of(self, band: Band) -> float:
        # What a stand-in takes from its sources is their departure from the mean, not their level.
        last = len(self._mean) - 1
        return sum(share * float(self._mean[min(source, last)]) for source, share in band.sources)


def _adder(lanes: int) -> Any:
    """For kernels: adds a batch to this many pixels of every plane, reading each band once.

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


_add_lanes, _add_pixel = _adder(LANES), _adder(1)


@compiled()
def _accumulate(
    values: tuple[np.ndarray, ...],
    means: np.ndarray,
    weights: np.ndarray,
    planes: np.ndarray,
    first: int,
    end: int,
) -> None:
    whole = end - (end - first) % LANES
    for start in range(first, whole, LANES):
        _add_lanes(values, means, weights, planes, start)
    for start in range(whole, end):
        _add_pixel(values, means, weights, planes, start)
