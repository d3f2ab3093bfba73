"""The bench screen in a real Chromium, for its tests and its benchmark."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Locator, sync_playwright

from bandloom.daemon.supervisor.service import Serving

SCREEN = Serving(screen=True)
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LAPTOP = {"width": 1366, "height": 768}
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser,
    ):
        yield browser


class Screen:
    """`complaints` gathers console errors, and requests for anything but the screen itself."""

    def __init__(self, browser: Browser, url: str) -> None:
        self.page = page = browser.new_page(viewport=LAPTOP)
        self.complaints: list[str] = []
        own = urlsplit(url).netloc
        page.set_default_timeout(90_000)
        page.on("console", lambda said: said.type == "error" and self.complaints.append(said.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on(
            "request", lambda sent: urlsplit(sent.url).netloc in (own, "") or self.complaints.append(sent.url)
        )
        page.goto(url)
        self._connected()

    def reload(self) -> None:
        self.page.reload()
        self._connected()

    def open(self, panel: str) -> None:
        self.page.get_by_role("tab", name=panel).click()

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def choose(self, label: str, option: str) -> None:
        self.page.locator(".q-select", has=self.field(label)).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def sees(self, text: str, within: str = "body") -> None:
        self.page.locator(within).get_by_text(text).filter(visible=True).first.wait_for()

    def place(self, x: float, y: float, shape: tuple[int, ...]) -> tuple[float, float]:
        """Where a point of the image under review is on the page, if its pixels are square."""
        stage = self.page.locator("[data-feed=review] .viewer-stage").bounding_box()
        assert stage
        scale = min(stage["width"] / shape[1], stage["height"] / shape[0])
        return (
            stage["x"] + stage["width"] / 2 + (x - shape[1] / 2) * scale,
            stage["y"] + stage["height"] / 2 + (y - shape[0] / 2) * scale,
        )

    def _connected(self) -> None:
        self.page.wait_for_function("window.did_handshake")
