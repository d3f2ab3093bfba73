"""Band arithmetic from a formula, which is read as a tree and never run as code."""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ...protocols.data.image import COLOURS, ImageDescription
from ...protocols.errors import InputError
from ...protocols.frames import Frame

MAX_LENGTH, MAX_TERMS = 400, 16
# Between bands further apart than this, an absorption peak could hide.
MAX_GAP_NM = 20.0
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
FUNCTIONS = {"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "ln": np.log, "log10": np.log10}
FUNCTIONS |= {"min": np.minimum, "max": np.maximum}
Term = tuple[str, tuple[float, ...]]
"""`nm` with a wavelength or the ends of a range, or `band` with its number."""
Planes = dict[Term, np.ndarray]


def to_absorbance(values: np.ndarray) -> np.ndarray:
    """Gives -log10 of reflectance or transmittance, and NaN where that is not above zero."""
    return -np.log10(values, out=np.full(values.shape, np.nan, np.float32), where=values > 0)


def check_absorbs(image: ImageDescription) -> None:
    if image.mode == "fluorescence":
        raise InputError(f"'{image.name}' holds fluorescence, which has no absorbance.")


class Formula:
    """An expression such as `(R800 - R670) / (R800 + R670)`; see docs/measuring.md."""

    def __init__(self, text: str) -> None:
        self.text, self.terms, self.absorbs = text, set[Term](), False
        if len(text) > MAX_LENGTH:
            raise InputError(f"A formula may have {MAX_LENGTH} characters, not {len(text)}.")
        plain = text.strip().replace("^", "**").replace("\N{MINUS SIGN}", "-")
        try:
            tree = ast.parse(re.sub(r"\b([RTFA])(\d+(?:\.\d+)?)\b", r"\1(\2)", plain), mode="eval")
        except (SyntaxError, ValueError):
            raise InputError(f"'{text}' is not a formula, such as (R800 - R670) / (R800 + R670).") from None
        self._evaluate = self._compile(tree.body)
        if not 1 <= len(self.terms) <= MAX_TERMS:
            raise InputError(f"The formula '{text}' must name from 1 to {MAX_TERMS} bands, such as R670.")

    def evaluate(self, planes: Planes) -> np.ndarray:
        """Gives float32, with NaN wherever the result is not finite."""
        with np.errstate(all="ignore"):
            values = np.array(self._evaluate(planes), np.float32)
        values[~np.isfinite(values)] = np.nan
        return values

    def _compile(self, node: ast.expr) -> Callable[[Planes], Any]:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e38:
                return lambda _: np.float32(number)
            case ast.Name(id=colour) if colour in COLOURS:
                return self._term((colour, ()))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._apply(OPERATORS[type(op)], [left, right])
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return self._apply(OPERATORS[type(op)], [operand])
            case ast.Call(ast.Name(id=name), arguments, []):
                given = [each.value for each in arguments if isinstance(each, ast.Constant)]
                numbers = tuple(each for each in given if isinstance(each, int | float) and each < 1e9)
                count = len(numbers) if len(numbers) == len(arguments) else 0
                if name in FUNCTIONS and len(arguments) == FUNCTIONS[name].nin:
                    return self._apply(FUNCTIONS[name], arguments)
                if name == "band" and count == 1:
                    return self._term(("band", numbers))
                if name in ("R", "T", "F", "A") and count in (1, 2):
                    value = self._term(("nm", numbers))
                    self.absorbs |= name == "A"
                    return (lambda planes: to_absorbance(value(planes))) if name == "A" else value
        raise InputError(
            f"A formula cannot have '{ast.unparse(node)}'. It takes numbers, bands such as R670, A670, "
            f"R(650, 700) and band(0), + - * / ^, and {', '.join(FUNCTIONS)}."
        )

    def _term(self, term: Term) -> Callable[[Planes], np.ndarray]:
        self.terms.add(term)
        return lambda planes: planes[term]

    def _apply(self, function: Callable[..., Any], nodes: list[ast.expr]) -> Callable[[Planes], Any]:
        parts = [self._compile(node) for node in nodes]
        return lambda planes: function(*(part(planes) for part in parts))


def band_weights(term: Term, image: ImageDescription) -> np.ndarray:
    """Gives each band's share in a term, or raises `InputError` if the image lacks its bands."""
    (kind, numbers), count = term, image.shape[0]
    if kind in COLOURS and not image.colour:
        raise InputError(f"'{image.name}' is not a colour image: give a wavelength in place of {kind}.")
    if kind != "nm":
        weights = np.arange(count) == (numbers[0] if numbers else COLOURS.index(kind))
        if not weights.any():
            raise InputError(f"'{image.name}' has no band {numbers[0]:g}: it has {count}, from 0.")
        return weights.astype(np.float32)
    if not image.wavelengths_nm:
        raise InputError(f"'{image.name}' has no wavelengths: give `wavelengths=`, or write band(0).")
    nm, low, high, slack = np.array(image.wavelengths_nm), min(numbers), max(numbers), image.tolerance_nm
    weights = ((nm >= low - slack) & (nm <= high + slack)).astype(np.float32)
    below, above = nm[nm < low].max(initial=-np.inf), nm[nm > high].min(initial=np.inf)
    if low == high and not weights.any() and above - below <= MAX_GAP_NM:
        weights[np.argmax(nm == below)], weights[np.argmax(nm == above)] = above - low, low - below
    if not weights.any() or low < nm.min() - MAX_GAP_NM or high > nm.max() + MAX_GAP_NM:
        wanted = "-".join(f"{each:g}" for each in numbers)
        raise InputError(
            f"'{image.name}' does not cover {wanted} nm: its bands span {nm.min():g}-{nm.max():g} nm, and "
            f"the nearest is at {nm[np.abs(nm - low).argmin()]:g} nm."
        )
    return weights / weights.sum()


class FormulaMap:
    """Works a formula out from an image's frames as they come."""

    def __init__(self, formula: Formula, image: ImageDescription) -> None:
        if formula.absorbs:
            check_absorbs(image)
        self._formula, self._image = formula, image
        self._weights = {term: band_weights(term, image) for term in formula.terms}
        self._sums = {term: np.zeros(image.shape[1:], np.float32) for term in formula.terms}
        self.bands = np.flatnonzero(sum(self._weights.values()))
        """Those that it needs."""
        self._awaited = np.zeros(image.shape[:2], bool)
        self._awaited[self.bands] = True

    @property
    def complete(self) -> bool:
        return not self._awaited.any()

    def add(self, frame: Frame) -> None:
        (bands, rows), block = self._image.extent(frame.header.index), self._image.block(frame.pixels)
        if not frame.header.usable:
            return
        for term, weights in self._weights.items():
            if (used := np.flatnonzero(weights[bands])).size:
                self._sums[term][rows] += np.einsum("c,cyx->yx", weights[bands][used], block[used])
        self._awaited[bands, rows] = False

    def values(self) -> np.ndarray:
        """Gives the formula's values, with NaN in the rows that lack one of its bands."""
        values = self._formula.evaluate(self._sums)
        values[self._awaited.any(axis=0)] = np.nan
        return values
