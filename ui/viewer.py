"""A picture that zooms, with its scale bar and key, and on which outlines are drawn."""

from nicegui import ui


class Viewer(ui.element, component="viewer.js"):
    """Emits `pick` (x, y, keep), `outline` (ring), `choose` (position) and `reshape` (position, rings)."""

    def __init__(self, feed: str) -> None:
        super().__init__()
        self.props["feed"] = feed

    def show(self, **props: object) -> None:
        """Sets `tool`, `shapes`, `selected` or `spots`."""
        self.props.update(props)
