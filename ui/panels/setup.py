"""Set up: the devices, and live view to frame, expose and focus."""

from nicegui import ui

from ..charts import Chart, line
from ..controls import act, button, keys, number, select
from ..pictures import CLIPPED, PALETTE
from ..state.app_state import AppState
from ..state.live import BINS, LIVE_S, LiveView
from ..widgets import Viewer, box, card, on_change, rebuilt, text
from . import Go, devices

STEP_NM = 10
CHARTS_S = 0.4
HOW_IT_ENDS = f"L. It ends by itself after {LIVE_S // 60} min, or when nobody is looking."


def build(app: AppState, go: Go) -> None:
    live = app.live
    live.choose(live.acquisition)
    with box("side"):
        devices.build(app.bench)
    with box("main"):
        with box("card toolbar"):
            toggle = button("", lambda: act(live.toggle), lambda: app.bench.free, "main wide")
            toggle.props["title"] = HOW_IT_ENDS
            on_change(lambda: live.on, lambda: toggle.set_text(f"{'End' if live.on else 'Start'} live view"))
            _settings(live)
        Viewer("live")
    with box("side"):
        _meters(live)
    keys({"l": lambda: act(live.toggle)})


def _settings(live: LiveView) -> None:
    acquisitions = live.acquisitions()

    async def choose(name: str) -> None:
        live.choose(name)
        await act(live.follow_settings)

    def wavelength() -> None:
        acquisition = acquisitions.get(live.acquisition or "")
        if acquisition and (fixed := live.fixed_bands(acquisition)):
            bands = select("Band", {nm: f"{nm:g} nm" for nm in fixed}, "path", value=live.wavelength_nm)
            bands.bind_value(live, "wavelength_nm").on_value_change(lambda: act(live.follow_settings))
        if not (limits := acquisition and live.range_nm(acquisition)):
            return

        async def step(by: float) -> None:
            live.wavelength_nm = min(max((live.wavelength_nm or 0) + by, limits[0]), limits[1])
            await act(live.follow_settings)

        figure = number("Wavelength", "figure", suffix="nm")
        slider = ui.slider(min=limits[0], max=limits[1]).props("aria-label=Tuning").classes("grow")
        for control in (figure, slider):
            control.bind_value(live, "wavelength_nm").on("change", lambda: step(0))
        keys({"arrowleft": lambda: step(-STEP_NM), "arrowright": lambda: step(STEP_NM)})

    if len(acquisitions) > 1:
        paths = select("Light path", list(acquisitions), "path", value=live.acquisition)
        paths.on_value_change(lambda event: choose(event.value))
    rebuilt(lambda: live.acquisition, wavelength, "line grow")
    exposure = number("Exposure", "figure", suffix="ms", placeholder="auto")
    exposure.bind_value(live, "exposure_ms").on("change", lambda: act(live.follow_settings))


def _meters(live: LiveView) -> None:
    def plot() -> None:
        metering = live.metering
        top, shares = (metering.saturation, metering.histogram) if metering else (4096, ())
        steps = [(round((at + 0.5) * top / BINS), 100 * share) for at, share in enumerate(shares)]
        series = [
            line("Pixels", steps, areaStyle={"opacity": 0.3}, step="middle"),
            line("Top", steps[-1:], CLIPPED, symbolSize=8 if metering and metering.clipped else 0),
        ]
        histogram.plot(series, "Counts", "Pixels (%)", x={"min": 0, "max": round(top), "splitNumber": 3})
        scores = line("Focus", enumerate(list(live.focus_history)), PALETTE[1], showSymbol=False)
        trend.plot([scores], "", "Score, latest frames", x={"show": False, "max": 99})

    with card("Exposure", "grow"):
        text(lambda: f"{live.metering.clipped:.2%} saturated" if live.metering else "No frame yet", "big")
        histogram = Chart("Histogram")
        ui.switch("Stretch the contrast").props("dense").bind_value(live, "stretch")
    with card("Focus", "grow"):
        with box("line baseline"):
            text(lambda: f"{live.metering.focus:.1f}" if live.metering else "No frame yet", "big focus-score")
            text(lambda: f"best {live.best_focus:.1f}; higher is sharper" if live.metering else "", "faint")
        trend = Chart("Focus")
    on_change(lambda: live.metering, plot, CHARTS_S)
