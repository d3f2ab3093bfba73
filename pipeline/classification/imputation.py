"""Imputes the pixels that a band lacks, and keeps count of how far each pixel can still be trusted."""

import cv2
import numpy as np

from ..compute.kernels import compiled
from ..compute.parallel import in_halves

# An imputed value costs 1, 2 or 4, by how far away its evidence is. A pixel may spend this much a band.
ALLOWANCE = 0.6
# Beyond that it is sparsely observed, if it was measured in this share of the bands, and this many.
SPARSE_SHARE, SPARSE_BANDS = 1 / 6, 3
SPARSE_PROBABILITY = 0.99
# Evidence is near within this fraction of the field's width, since glare and motion scale with the field.
NEAR_PER_FIELD = 80
RIM_PER_FIELD = 600
GLARE_EXCESS = 0.08
# Rows are searched for gaps in spans of this many pixels, most of which have none.
SPAN = 64
BESIDE_GAP, IMPUTED = 1, 2
# Pixels share a search in cells of up to this many rows, so the work is split only between such cells.
CELL_ROWS = 4


class Imputer:
    """Fills one image's missing pixels, band by band."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._near, self._rim = _reaches(shape)
        self._cost, self._imputed = np.zeros((2, *shape), np.uint16)
        self._doubts = list(np.zeros((2, *shape), np.uint8))
        self.spans, *self._doubtful_spans = np.zeros((3, shape[0], -(-shape[1] // SPAN)), np.uint8)
        """Before `impute`, the caller marks here the spans that hold a NaN."""

    def impute(self, values: np.ndarray, previous: np.ndarray | None) -> None:
        """Fills gaps in place: a pixel changes from the last band as its nearest measured neighbours did."""
        self._doubts.reverse()
        self._doubtful_spans.reverse()
        (doubt, previous_doubt), doubtful_spans = self._doubts, self._doubtful_spans[0]
        _mark(values, self.spans, self._rim, doubt, doubtful_spans)
        if not doubtful_spans.any():
            return
        previous = np.zeros_like(values) if previous is None else previous
        step = max(1, int((values.size / 1000) ** 0.5))
        changes = values[::step, ::step] - previous[::step, ::step]
        changes = changes[np.isfinite(changes)]
        usual_change = float(changes.mean()) if changes.size else 0.0
        reaches, tallies = (self._near, self._rim), (self._cost, self._imputed)
        given = (previous, previous_doubt, usual_change, *reaches, doubt, doubtful_spans, values, *tallies)
        cells = -(-len(values) // CELL_ROWS)
        in_halves(lambda part: _fill(*given, part.start, part.stop), cells, values.size)

    def seen_enough(self, bands: int, where: tuple[slice, slice]) -> np.ndarray:
        return self._cost[where] <= int(ALLOWANCE * bands)

    def sparsely_observed(self, bands: int) -> np.ndarray:
        return self._imputed <= max(0, bands - max(SPARSE_BANDS, int(np.ceil(SPARSE_SHARE * bands))))


def reject_unconfirmed(
    probabilities: np.ndarray, best: np.ndarray, valid: np.ndarray, seen: np.ndarray
) -> None:
    """Marks as invalid the sparsely observed pixels that their neighbours do not confirm.

    A pixel not seen enough stays valid only if its class is clear, and that of all seen pixels near it.
    """
    places = np.flatnonzero(valid > seen)
    if not places.size:
        return
    near, rim = _reaches(valid.shape)
    grid, window = np.s_[::rim, ::rim], np.ones((2 * ((near + rim) // rim) + 1,) * 2, np.uint8)
    witnesses, classes = valid[grid] & seen[grid], best[grid] + np.uint8(1)
    highest = cv2.dilate(classes * witnesses, window)
    lowest = cv2.erode(np.where(witnesses, classes, np.uint8(255)), window)
    rows, columns = np.divmod(places, valid.shape[1])
    own = best[rows, columns]
    cells, unclear = (rows // rim, columns // rim), probabilities[own, rows, columns] < SPARSE_PROBABILITY
    # One unclear pixel may be the sign of a hidden lesion, so it speaks for those beside it too.
    vetoes = np.zeros_like(highest)
    vetoes[cells[0][unclear], cells[1][unclear]] = 1
    agreed = (highest == lowest) & (cv2.dilate(vetoes, np.ones((5, 5), np.uint8)) == 0)
    present, counts = np.unique(classes[witnesses][::7], return_counts=True)
    rarest = present[counts.argmin()] if len(present) > 1 else 0
    # A small lesion may lie wholly under glare, where it would be taken for the tissue that is all around.
    agreed &= (highest == rarest) | _open_to_edge(~seen[grid])
    valid[rows, columns] = (highest * agreed)[cells] == own + 1


def _open_to_edge(gaps: np.ndarray) -> np.ndarray:
    """The gaps that motion leaves, which reach the image's edge; with a rim."""
    padded = np.pad(gaps, 1, constant_values=True).view(np.uint8)
    cv2.floodFill(padded, None, (0, 0), (2,), flags=8)  # pyright: ignore[reportArgumentType, reportCallIssue]
    return cv2.dilate(padded, np.ones((3, 3), np.uint8))[1:-1, 1:-1] == 2


def _reaches(shape: tuple[int, ...]) -> tuple[int, int]:
    """How many pixels count as near, and how wide the rim of a gap is."""
    return max(2, max(shape) // NEAR_PER_FIELD), 1 + max(shape) // RIM_PER_FIELD


@compiled(error_model="numpy")
def _mark(
    values: np.ndarray, spans: np.ndarray, rim: int, doubt: np.ndarray, doubtful_spans: np.ndarray
) -> None:
    """Wipes the marks of an earlier band, and marks this one's gaps with their rims."""
    rows, columns = values.shape
    for y in range(rows):
        for span in range(spans.shape[1]):
            if doubtful_spans[y, span]:
                doubtful_spans[y, span] = 0
                for u in range(np.uint64(span * SPAN), np.uint64(min(columns, (span + 1) * SPAN))):
                    doubt[y, u] = 0
    for y in range(rows):
        top, bottom = max(0, y - rim), min(rows, y + rim + 1)
        for span in range(spans.shape[1]):
            x, end = span * SPAN, min(columns, (span + 1) * SPAN) if spans[y, span] else 0
            while x < end:
                first = x
                while x < end and np.isnan(values[y, np.uint64(x)]):
                    x += 1
                if x > first:
                    left, right = max(0, first - rim), min(columns, x + rim)
                    for v in range(top, bottom):
                        for u in range(np.uint64(left), np.uint64(right)):
                            doubt[v, u] = BESIDE_GAP
                        for each in range(left // SPAN, (right - 1) // SPAN + 1):
                            doubtful_spans[v, each] = 1
                x += 1


@compiled(error_model="numpy")
def _fill(
    previous: np.ndarray,
    previous_doubt: np.ndarray,
    usual_change: float,
    near: int,
    rim: int,
    doubt: np.ndarray,
    doubtful_spans: np.ndarray,
    values: np.ndarray,
    cost: np.ndarray,
    imputed: np.ndarray,
    first_cell: int,
    end_cell: int,
) -> None:
    rows, columns = values.shape
    # The pixels of a cell about as wide as the rim share one search for neighbours.
    shift = np.uint64(0 if rim == 1 else 1 if rim == 2 else 2)
    searched, prices = np.full(columns, -1, np.int64), np.full(columns, 0, np.int64)
    changes = np.empty(columns, np.float32)
    for y in range(first_cell * CELL_ROWS, min(rows, end_cell * CELL_ROWS)):
        cell_row = y >> np.int64(shift)
        for span in range(doubtful_spans.shape[1]):
            if not doubtful_spans[y, span]:
                continue
            for x in range(np.uint64(span * SPAN), np.uint64(min(columns, (span + 1) * SPAN))):
                if not doubt[y, x]:
                    continue
                cell = x >> shift
                if searched[cell] != cell_row:
                    change, found, step = 0.0, 0, rim
                    while found == 0 and step <= near + rim:
                        step = step + 1 if step < 3 else step * 2 - 1
                        for way in range(4):
                            offset = step if way & 1 else -step
                            v = np.uint64(y + offset if way & 2 else y)
                            u = np.uint64(np.int64(x) + (0 if way & 2 else offset))
                            inside = v < np.uint64(rows) and u < np.uint64(columns)
                            # A neighbour that was itself imputed would pass its error on.
                            if inside and not doubt[v, u] and previous_doubt[v, u] != IMPUTED:
                                change += values[v, u] - previous[v, u]
                                found += 1
                    searched[cell], changes[cell] = cell_row, change / found if found else usual_change
                    prices[cell] = 4 if found == 0 else 1 if step <= near + rim else 2
                value, expected = values[y, x], previous[y, x] + changes[cell]
                # Around a gap, glare too faint to clip shows as a value well above the expected one.
                if value != value or (prices[cell] < 4 and value > expected + np.float32(GLARE_EXCESS)):
                    values[y, x], doubt[y, x] = expected, IMPUTED
                    cost[y, x] += prices[cell]
                    imputed[y, x] += 1
