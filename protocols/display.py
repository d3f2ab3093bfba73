"""How an object shows itself: as a picture and facts in a notebook, and as one line elsewhere."""

import base64
import html
import io
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

PICTURE_PIXELS = 512
REPR_CHARACTERS = 200


class Displayed(ABC):
    """Gives a class its `repr` and its notebook display. A dataclass needs `repr=False`."""

    __slots__ = ()

    @abstractmethod
    def facts(self) -> Mapping[str, object]:
        """Describes it for people, the most telling first, without reading pixels. None is left out."""

    @abstractmethod
    def draw(self, axes: "Axes") -> None:
        """Draws it on matplotlib axes."""

    def __repr__(self) -> str:
        line = "; ".join(f"{name}: {value}" for name, value in self.facts().items() if value is not None)
        cut = line if len(line) <= REPR_CHARACTERS else f"{line[:REPR_CHARACTERS]}..."
        return f"<{type(self).__name__} {cut}>"

    def _repr_html_(self) -> str:
        from matplotlib.figure import Figure

        figure, png = Figure(figsize=(4.8, 3.4), layout="constrained"), io.BytesIO()
        self.draw(figure.subplots())
        figure.savefig(png, format="png")
        rows = "".join(
            f'<tr><th>{html.escape(name)}</th><td style="text-align:left">{html.escape(str(value))}</td></tr>'
            for name, value in self.facts().items()
            if value is not None
        )
        # The classes keep Jupyter from reading users' dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;align-items:start">'
            f'<img alt="{type(self).__name__}" src="data:image/png;base64,'
            f'{base64.b64encode(png.getvalue()).decode()}"><table>{rows}</table></div>'
        )


def thinning(shape: tuple[int, ...]) -> int:
    """The step through rows and columns that keeps a picture within `PICTURE_PIXELS`."""
    return -(-max(shape[-2:]) // PICTURE_PIXELS)


def draw_plane(axes: "Axes", plane: "np.ndarray", step: int, label: str | None = None, **style: Any) -> Any:
    """Draws every `step`th pixel of an image in its place. With a label, adds and returns a colour bar."""
    rows, columns = (size * step - 0.5 for size in plane.shape)
    shown = axes.imshow(plane, extent=(-0.5, columns, rows, -0.5), interpolation="nearest", **style)
    if label is None:
        return None
    bar = axes.figure.colorbar(shown)
    bar.set_label(label, parse_math=False)
    return bar
