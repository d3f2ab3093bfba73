"""Charts in the screen's own style."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from nicegui import ui

from .pictures import PALETTE

INK, FAINT, GRID = "#C9D1DB", "#93A0AF", "#252D38"
Series = dict[str, Any]


def line(name: str, points: Iterable[tuple[Any, float]], colour: str = PALETTE[0], **style: Any) -> Series:
    """Makes a line series, in which NaN leaves a gap."""
    data = [[x, float(f"{y:.4g}") if math.isfinite(y) else None] for x, y in points]
    shape = {"type": "line", "showSymbol": len(data) < 16, "symbol": "circle", "symbolSize": 5}
    return {"name": name, "data": data, "color": colour, "lineStyle": {"width": 1.6}, **shape, **style}


def band(curve: Series, deviation: Sequence[float]) -> list[Series]:
    """Shades one deviation to either side of a line."""
    known = [(x, y, each) for (x, y), each in zip(curve["data"], deviation, strict=True)]
    style = {"stack": curve["name"], "stackStrategy": "all", "lineStyle": {"opacity": 0}, "silent": True}
    style |= {"showSymbol": False, "tooltip": {"show": False}}
    lower = ((x, math.nan if y is None else y - each) for x, y, each in known)
    width = ((x, 2 * each) for x, _, each in known)
    return [
        line(curve["name"], lower, curve["color"], **style),
        line(curve["name"], width, curve["color"], areaStyle={"opacity": 0.14}, **style),
    ]


class Chart(ui.echart):
    def __init__(self, label: str) -> None:
        super().__init__({}, renderer="svg")
        self.classes("chart").props("role=img")
        self.props["aria-label"] = label

    def plot(
        self,
        series: Sequence[Series],
        x_name: str,
        y_name: str,
        x: dict[str, Any] | None = None,
        y: dict[str, Any] | None = None,
        legend: bool = False,
    ) -> None:
        """Draws the series; `x` and `y` are further ECharts options of the axes."""
        x = {"nameLocation": "middle", "nameGap": 24, "min": "dataMin", "max": "dataMax", **(x or {})}
        y_name_style = {"color": FAINT, "align": "left", "padding": [0, 0, 0, -40]}
        self.props["options"] = {
            "animation": False,
            "textStyle": {"fontFamily": "Roboto, sans-serif", "color": INK},
            "grid": {"left": 46, "right": 16, "top": 54 if legend else 28, "bottom": 40 if x_name else 10},
            "legend": {"show": legend, "type": "scroll", "top": 0, "left": 0, "textStyle": {"color": INK}}
            | {"icon": "rect", "itemWidth": 12, "itemHeight": 4, "pageTextStyle": {"color": INK}},
            # Drawn as text, since names are the user's.
            "tooltip": {"trigger": "axis", "renderMode": "richText", "confine": True}
            | {"backgroundColor": "#0C0F13", "borderColor": GRID, "textStyle": {"color": INK}},
            "xAxis": _axis(x_name) | x,
            "yAxis": _axis(y_name) | {"nameTextStyle": y_name_style, "splitNumber": 4, **(y or {})},
            "series": list(series),
        }


def _axis(name: str) -> dict[str, Any]:
    return {
        "type": "value",
        "name": name,
        "nameTextStyle": {"color": FAINT},
        "axisLabel": {"color": FAINT, "hideOverlap": True},
        "axisLine": {"lineStyle": {"color": GRID}},
        "axisTick": {"show": False},
        "splitLine": {"lineStyle": {"color": GRID}},
    }
