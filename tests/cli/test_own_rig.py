"""From a Micro-Manager configuration to a stored scan, on the compiled test adapters."""

import json
import subprocess
import tomllib
from contextlib import contextmanager
from pathlib import Path

import mm_test_adapters
import msgpack
import pytest

import bandloom as bl
from bandloom.hil.setup.inventory import band_in
from bandloom.simulators.firmware.lambda10 import Lambda10
from bandloom.simulators.ports import SocketPort
from bandloom.store.scan import StoredScan
from bandloom.store.settings import read_rig, update_rig
from tests.rigs import bandloom, command_line
from tests.support.served import OWN_TERMINAL

DEMO = Path(mm_test_adapters.device_adapter_path(), "MMConfig_demo.cfg")
TESTER = """\
Device,Hub,SequenceTester,THub
Device,Camera,SequenceTester,TCamera-0
Device,Shutter,SequenceTester,TShutter-0
Device,Wheel,SequenceTester,TSwitcher-0
Device,Switched off,NoSuchAdapter,Laser
Property,Camera,ImageMode,MachineReadable
Property,Camera,ImageWidth,64
Property,Camera,ImageHeight,64
Parent,Camera,Hub
Parent,Shutter,Hub
Parent,Wheel,Hub
Property,Core,Initialize,1
Property,Core,Camera,Camera
Property,Core,Shutter,Shutter
Label,Wheel,0,Empty
Label,Wheel,1,650nm
Label,Wheel,2,FB450-10
Label,Wheel,3,500LP
Label,Wheel,4,550 nm
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MICROMANAGER_PATH", str(DEMO.parent))
    monkeypatch.setenv("BANDLOOM_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    Path("scope.cfg").write_text(TESTER)


@contextmanager
def serving(rig):
    arguments = command_line("serve", rig, "--no-screen", "--json")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, **OWN_TERMINAL) as server:
        try:
            assert json.loads(server.stdout.readline())["state"] == "idle"
            with bl.Client() as client:
                yield client
        finally:
            server.terminate()


def test_micro_manager_s_demo_goes_from_its_configuration_to_a_scan():
    assert bandloom("init", "--config", DEMO, "--out", "rig.toml", "--yes")["rig"] == "rig.toml"
    written = Path("rig.toml").read_text()
    checked = bandloom("check", "rig.toml", "--yes", "--write")
    assert (checked["passed"], checked["failed"], checked["written"]) == (8, 0, True)
    assert read_rig("rig.toml").cameras["camera"].readout_ms < 100
    assert set(written.splitlines()) < set(Path("rig.toml").read_text().splitlines())
    with serving("rig.toml") as client:
        with pytest.raises(bl.InputError, match="Lamp 'lamp' is not on"):
            client.start_scan()
        scan = bandloom("scan", "--raw")
        assert client.status().light == "closed"
    assert scan["state"] == "complete" and "raw counts" in " ".join(scan["quality"]["problems"])
    facts = bl.summarise(bl.open(scan["scan"]))
    assert (facts["wavelengths_nm"], facts["raw"], facts["mode"]) == ([385, 470, 550, 635], True, None)


def test_each_frame_was_taken_in_the_state_that_its_header_says():
    bl.init_rig("rig.toml", "scope.cfg")
    with serving("rig.toml") as client:
        jobs = [
            client.wait(client.start_scan(bl.Plan(acquisitions=[acquisition]), raw=True))
            for acquisition in ({"bands": [650, 450, 550], "exposure_ms": 7}, {"max_exposure_ms": 20})
        ]
    for job, bands in zip(jobs, ([650, 450, 550], [450, 550, 650]), strict=True):
        frames = list(StoredScan(job.path).cube().frames())
        assert job.state == "complete" and [frame.header.wavelength_nm for frame in frames] == bands
        for frame in frames:
            records = msgpack.Unpacker()
            records.feed(frame.pixels.tobytes())
            state = {tuple(key): value for key, (_, value) in next(records)[5]}
            assert state["TSwitcher-0", "Position"] == {650: 1, 450: 2, 550: 4}[frame.header.wavelength_nm]
            assert state["TCamera-0", "Exposure"] == pytest.approx(frame.header.exposure_ms)
            assert state["TShutter-0", "ShutterState"] and not state["TSwitcher-0", "Busy"]


@pytest.mark.parametrize(
    ("label", "band"),
    [
        *((label, (550,)) for label in ("550", "550nm", "Green 550 nm", "3-550nm")),
        *((label, (525, 50)) for label in ("525/50", "ET525/50m", "FB525-50")),
        *(
            (label, ())
            for label in ("Chroma-HQ535", "Q505LP", "LP 500nm", "500nm LP", "State-300", "100X", "1")
        ),
    ],
)
def test_only_a_band_pass_label_is_a_band(label, band):
    assert tuple((band_in(label) or {}).values()) == band


def test_init_asks_for_what_no_label_tells():
    Path("scope.cfg").write_text(TESTER.partition("Label")[0].replace("Property,Core,Shutter,Shutter\n", ""))
    answers = iter(["9", "1", "450, 450", "450, -, 600/20", "10", "12,5", "halogen"])
    with SocketPort(Lambda10(), time_scale=0) as port:
        bl.init_rig("rig.toml", "scope.cfg", [port.url], lambda question, suggestion: next(answers))
    rig = read_rig("rig.toml")
    assert not list(answers) and rig.controllers["shutter"].port == port.url
    assert rig.wheels["selector"].positions == ("450nm", "unused-1", "600nm")
    assert [band.width_nm for band in rig.bands_of("camera").values()] == [10, 20]
    assert (rig.cameras["camera"].pixel_size_um, rig.lamps["lamp"].kind) == (12.5, "halogen")
    with pytest.raises(bl.InputError, match="exists"):
        bl.init_rig("rig.toml", "scope.cfg")


def test_an_led_array_with_no_shutter_is_its_own():
    Path("leds.cfg").write_text(
        "\n".join(line for line in DEMO.read_text().splitlines() if "Shutter" not in line)
    )
    rig = read_rig(bl.init_rig("rig.toml", "leds.cfg").path)
    assert [lamp.shutter for lamp in rig.lamps.values()] == ["385nm", "470nm", "550nm", "635nm"]
    assert rig.controllers["leds"].options["closed"] == "Closed"


def test_doctor_names_what_the_rig_lacks_and_properties_what_a_device_has():
    bl.init_rig("rig.toml", "scope.cfg")
    assert not [each for each in bl.doctor("rig.toml") if each.outcome == "problem"]
    assert "MachineReadable" in bl.device_properties("rig.toml")["ImageMode"]["allowed"]
    assert bl.device_properties(DEMO, "Camera")["Gain"]["limits"] == [-5, 8]
    text = Path("rig.toml").read_text().replace('"Wheel"', '"Switched off"').replace('"Shutter"', '"Shuter"')
    Path("rig.toml").write_text(f'{text}\n[filters.lctf]\ndriver = "varispec"\nport = "absent-port"\n')
    problems = {each.subject: each.message for each in bl.doctor("rig.toml") if each.outcome == "problem"}
    assert problems.keys() == {"shutter", "NoSuchAdapter", "absent-port"}
    assert "no device 'Shuter' (known: Hub, Camera, Shutter" in problems["shutter"]


@pytest.mark.parametrize("name", ["rig.toml", "rig.json"])
def test_measurements_go_into_a_rig_file_as_it_was_typed(name):
    text = Path(bl.init_rig("made.toml", "scope.cfg").path).read_text()
    text = text.replace("[cameras.camera]", "[Cameras.camera]\nReadout-ms = 80")
    Path(name).write_text(json.dumps(tomllib.loads(text)) if "json" in name else text, "utf-16")
    before = read_rig(name)
    update_rig(name, {("cameras", "camera"): {"readout_ms": 12.0, "saturation": 4000}})
    camera = before.cameras["camera"].replace(readout_ms=12, saturation=4000)
    assert read_rig(name) == before.replace(cameras={"camera": camera})


def test_the_how_to_s_rig_file_is_valid():
    page = (Path(__file__).parents[2] / "docs" / "own-rig.md").read_text(encoding="utf-8")
    Path("rig.toml").write_text(page.split("```toml")[1].split("```")[0])
    assert len(read_rig("rig.toml").bands_of("camera")) == 2
