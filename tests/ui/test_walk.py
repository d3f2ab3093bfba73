"""From focusing to a verdict, in a real browser."""

import csv
import socket
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import scipy.ndimage

from bandloom.simulators.phantom import HEALTHY, TUMOUR
from bandloom.store.labels import read_labels
from tests.rigs import SMALL, simulated, until
from tests.support.browser import SCREEN, Screen

BANDS = "450:900:30"
MARKUP = "</script><img src=x onerror=alert(1)>${1}`&amp;"
OVEREXPOSED = b'[[acquisitions]]\nbands = "600:660:30"\nexposure_ms = 900\n'


@pytest.fixture
def rig(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    with simulated(tmp_path / "home", bands=None, serving=SCREEN, time_scale=1) as started:
        started.bench.set_time_scale(0)
        yield started
    assert not list((tmp_path / "cwd").iterdir())


def test_the_whole_way(browser, rig):
    screen = Screen(browser, rig.client.status().url)
    for step in (set_up, take_references, scan, review, learn, classify, retake, queue, stay_private):
        step(screen, rig)
        assert not screen.complaints, step.__name__
    assert not (rig.daemon.home.logs / "screen.log").read_text()

    rig.bench.inject("unplug", "lctf", amount=600)
    screen.sees("Device fault. lctf", ".troubles")
    assert not screen.page.locator("#lost").is_visible()
    rig.daemon.__exit__()
    screen.sees("Contact with the daemon is lost.")


def set_up(screen, rig):
    family = psutil.Process().children()
    (server,) = (each for each in family if each.status() != "zombie" and "bandloom.ui" in each.cmdline())
    assert server.nice() > psutil.Process().nice()
    screen.sees("h burnt")
    screen.button("Start live view").click()
    screen.sees("560 nm", ".viewer-head")
    screen.sees("% saturated")
    screen.sees("Light open")
    screen.page.keyboard.press("ArrowRight")
    screen.sees("570 nm", ".viewer-head")
    screen.page.keyboard.press("+")
    screen.sees("1.5", ".viewer-head")
    screen.page.keyboard.press("F9")
    screen.sees("Not live")
    assert not rig.bench.open_shutters()


def take_references(screen, rig):
    screen.open("References")
    screen.field("Only these bands (nm)").fill("450:900:7")
    screen.sees("does not land on its last band")
    screen.field("Only these bands (nm)").fill(BANDS)
    screen.sees("16 bands, 450 to 900 nm")
    for kind in ("dark", "white"):
        screen.sees(f"needs a {kind} reference, and there is none")
        screen.button(f"Take {kind}").click()
        screen.sees("Fits the plan", f".step-{kind}")
    screen.button("Go to Scan").click()


def scan(screen, rig):
    screen.sees("J/cm²")
    screen.button("Start scan").click()
    screen.sees("Name the subject first")
    screen.button("Close").click()
    screen.field("Subject").fill(MARKUP)
    screen.button("Start scan").click()
    screen.sees("Quality", ".heading")
    screen.sees("900 nm", "[data-feed=band]")
    assert rig.client.status().job.subject == MARKUP
    screen.button("Review").click()


def review(screen, rig):
    page, job = screen.page, rig.client.status().job
    screen.sees("Colour", "[data-feed=review]")
    page.keyboard.press("ArrowRight")
    screen.sees("480 nm", "[data-feed=review]")
    page.mouse.click(*screen.place(40.5, 30.5, SMALL))
    screen.sees("40, 30", "[aria-label=Spectra]")
    plotted = page.locator("[aria-label=Spectra]").evaluate(
        "drawn => getElement(+drawn.id.match(/[0-9]+/)[0]).chart.getOption().series[0].data"
    )
    true = rig.client.spectrum(job, 40, 30, radius=1)
    assert np.allclose(plotted, np.c_[true.wavelengths_nm, true.values], rtol=1e-3)

    draw_both_classes(screen, rig)
    screen.sees("tumour 1", "[aria-label=Spectra]")
    saved = rig.daemon.home.data / "labels" / job.id / "reflectance.geojson"
    labels, truth = read_labels(saved, SMALL), rig.bench.truth().labels
    assert labels.names == {HEALTHY: "healthy", TUMOUR: "tumour"}
    assert (labels.values == truth)[labels.values > 0].all()

    screen.button("Edit").click()
    page.locator(".tool-edit").wait_for()
    y, x = scipy.ndimage.center_of_mass(labels.values == TUMOUR)
    drag(screen, [(x, y), (x + 3, y)])
    until(lambda: (read_labels(saved, SMALL).values != labels.values).any())
    moved = scipy.ndimage.center_of_mass(read_labels(saved, SMALL).values == TUMOUR)
    assert moved == pytest.approx((y, x + 3), abs=0.4)
    page.keyboard.press("Control+z")
    until(lambda: (read_labels(saved, SMALL).values == labels.values).all())

    screen.button("Export").click()
    with page.expect_download() as download:
        page.get_by_text("Spectra of the regions").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [(row["subject"], row["class"]) for row in rows] == [(MARKUP, "healthy"), (MARKUP, "tumour")]


def learn(screen, rig):
    for subject in (2, 3):
        rig.bench.set_subject(subject)
        job = rig.client.scan(bands=BANDS, subject=f"mouse-{subject}")
        screen.page.locator(".entry", has_text=job.subject).click()
        screen.sees(job.subject, ".heading")
        screen.page.locator(f"[data-subject^='{job.id}']").wait_for()
        draw_both_classes(screen, rig)
    screen.open("Learn")
    screen.sees(MARKUP)
    screen.choose("Method", "linear")
    screen.button("Train").click()
    screen.sees("Means over 3 subjects")
    screen.sees("The class to find is tumour.")
    with screen.page.expect_popup() as report:
        screen.page.get_by_text("Read the report").click()
    report.value.get_by_text(MARKUP).first.wait_for()
    report.value.close()
    kept = (model := rig.daemon.home.models / "model-1").read_bytes()
    model.write_bytes(kept + b"\0")
    assert screen.page.request.get(report.value.url).status == 404
    model.write_bytes(kept)
    screen.button("Use on the next scan").click()


def classify(screen, rig):
    rig.bench.set_subject(4)
    rig.bench.set_time_scale(1)
    before = rig.client.status().job.id
    screen.button("Start scan").click()
    until(lambda: (job := rig.client.status().job).id != before and job.frames_stored >= 6)
    rig.client.pause()
    screen.sees("Provisional map")
    screen.reload()
    screen.sees("Provisional map")
    screen.sees("Light closed")
    stored = rig.client.status().frames_stored
    screen.sees(f"{450 + 30 * (stored - 1)} nm", "[data-feed=band]")
    assert screen.page.locator(".heading .subject").inner_text() == MARKUP
    assert screen.field("Subject").input_value() == MARKUP
    assert not screen.page.locator("img").count()
    rig.bench.set_time_scale(0)
    screen.button("Resume").click()
    screen.sees("Final map")
    screen.sees("16 of 16 frames")
    screen.sees("tumour", "[data-feed=colour] .viewer-foot")


def retake(screen, rig):
    def upload(name, content):
        with screen.page.expect_file_chooser() as chooser:
            screen.button("Add a plan file").click()
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})

    upload("typo.toml", b"[[acquisitions]]\nband = 500\n")
    screen.sees("did you mean 'bands'?")
    screen.button("Close").click()
    upload("bright.toml", OVEREXPOSED)
    screen.sees("bright.toml")
    assert [path.name for path in (rig.daemon.home.data / "plans").iterdir()] == ["bright.toml"]
    screen.choose("Model", "No model")
    screen.button("Start scan").click()
    screen.sees("Quality poor")
    screen.button("Retake 3 frames").click()
    screen.button("Yes, go on").click()
    # Frames that are clipped all over cannot show whose they are.
    screen.button("It is the same subject").click()
    until(lambda: (job := rig.client.status().job).frames_written == 6 and job.finished)


def queue(screen, rig):
    screen.field("Repeats").fill("2")
    screen.field("Every").fill("3600")
    screen.button("Queue").click()
    screen.sees("Idle · 1 queued")
    screen.button("Take out of the queue").click()
    until(lambda: not rig.client.queue().jobs)


def stay_private(screen, rig):
    url = rig.client.status().url
    place, direct = urlsplit(url), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    stranger = {"Origin": "http://127.0.0.1:1"}

    def status(address, headers=None):
        try:
            with direct.open(urllib.request.Request(address, headers=headers or {})) as answer:
                assert "set-cookie" not in answer.headers
                return answer.status
        except urllib.error.HTTPError as refusal:
            return refusal.code

    def websocket(path, origin):
        with socket.create_connection((place.hostname, place.port)) as connection:
            connection.sendall(
                f"GET {path}_nicegui_ws/socket.io/?EIO=4&transport=websocket HTTP/1.1\r\n"
                f"Host: {place.netloc}\r\nOrigin: {origin}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
            )
            return int(connection.recv(100).split()[1])

    root = f"http://{place.netloc}"
    assert status(url) == status(url + "picture/live") == 200
    assert {status(root + path) for path in ("/", "/picture/live", "/k/wrong/", place.path[:-1] + "x/")} == {
        403
    }
    assert status(url, stranger) == 403
    assert websocket(place.path, root) == 101
    assert websocket(place.path, stranger["Origin"]) == websocket("/", root) == 403


def drag(screen, points):
    first, *rest = (screen.place(x, y, SMALL) for x, y in points)
    screen.page.mouse.move(*first)
    screen.page.mouse.down()
    for point in rest:
        screen.page.mouse.move(*point)
    screen.page.mouse.up()


def draw_both_classes(screen, rig):
    screen.button("Draw").click()
    screen.page.locator(".tool-draw").wait_for()
    for value, name in ((HEALTHY, "healthy"), (TUMOUR, "tumour")):
        depth = scipy.ndimage.distance_transform_edt(np.pad(rig.bench.truth().labels == value, 1))[1:-1, 1:-1]
        (y, x), radius = np.unravel_index(depth.argmax(), SMALL), 0.8 * depth.max()
        screen.field("Class").fill(name)
        turns = np.linspace(0, 2 * np.pi, 6, endpoint=False)
        drag(screen, np.c_[x + 0.5 + radius * np.cos(turns), y + 0.5 + radius * np.sin(turns)].tolist())
        screen.sees(f"{name} 1", ".side.wide .list")
