import time

import pytest

from bandloom.protocols.errors import InputError
from bandloom.protocols.plan import CameraSettings
from bandloom.protocols.rig import CameraSpec
from tests.drivers import adapter_cameras


@pytest.fixture
def camera_of(connected):
    def camera_of(family, **fields):
        device = f"tests.drivers.adapter_cameras:{family.title()}"
        spec = CameraSpec(python_device=device, family=family, **{"em_settle_s": 0} | fields)
        return connected("ccd", spec), adapter_cameras.made.pop()

    return camera_of


@pytest.mark.parametrize("family", ["andor", "pvcam", "qcam"])
def test_em_gain_is_minimal_but_while_a_plan_asks_for_it(camera_of, family):
    camera, truth = camera_of(family, em_settle_s=0.05)
    assert truth.true_gain() == 1
    start = len(truth.gains)
    plain = camera.configure(CameraSettings())
    amplified = camera.configure(CameraSettings(em_gain=200))
    assert truth.true_gain() == 200 and time.perf_counter() - truth.gains[-1][0] >= 0.05
    assert plain.state != amplified.state
    with pytest.raises(InputError, match=r"^ccd: em_gain 301 is over its max_em_gain, 300"):
        camera.configure(CameraSettings(em_gain=301))
    camera.drop_em_gain()
    assert truth.true_gain() == 1
    assert camera.configure(CameraSettings(em_gain=200)).state == amplified.state
    camera.close()
    assert truth.true_gain() == 1 and max(gain for _, gain in truth.gains[start:]) == 200


@pytest.mark.parametrize(
    ("family", "settings", "reading"),
    [
        ("andor", {"CCDTemperatureSetPoint": -60}, -18),
        ("pvcam", {"CCDTemperatureSetPoint": -60}, -18),
        ("qcam", {"CCDTemperature": -60, "Cooler": "On"}, None),
    ],
)
def test_cooling_starts_on_connecting_and_a_set_point_is_no_reading(camera_of, family, settings, reading):
    camera, truth = camera_of(family, temperature_c=-60)
    assert settings.items() <= truth.values.items()
    assert camera.temperature_c() == reading


def test_start_up_values_that_spoil_measurements_are_replaced(camera_of):
    camera, truth = camera_of("qcam", bayer="RGGB", properties={"Offset": 80})
    assert camera.configure(CameraSettings()).dtype == "uint16"
    assert [truth.values[name] for name in ("Color", "PixelType", "Offset")] == ["OFF", "12bit", 80]


def test_analogue_gain_is_left_alone(camera_of):
    assert camera_of("pvcam")[0].configure(CameraSettings()).state["Gain"] == "2"
    camera, _ = camera_of("iidc", properties={"Gain (dB)": 6, "Video mode": "[f7-m0] 1032x778 Mono16"})
    camera.drop_em_gain()
    assert float(camera.configure(CameraSettings()).state["Gain (dB)"]) == 6
    assert camera.temperature_c() is None


@pytest.mark.parametrize(
    ("family", "fields", "settings", "message"),
    [
        ("andor", {"properties": {"Gain": 900}}, {}, "remove Gain"),
        (
            "andor",
            {"properties": {"Output_Amplifier": "Conventional"}},
            {"em_gain": 9},
            "needs Output_Amplifier",
        ),
        ("andor", {}, {"em_gain": 10.5}, "10.5"),
        ("andor", {"temperature_c": -200}, {}, "CCDTemperatureSetPoint = -200"),
        ("pvcam", {"properties": {"Color": "ON"}}, {}, "remove Color"),
        ("qcam", {"bayer": "RGGB"}, {"binning": 2}, "mix the colours"),
        ("iidc", {"temperature_c": 0}, {}, "no regulated cooler"),
        ("iidc", {}, {"em_gain": 2}, "no EM gain"),
    ],
)
def test_what_would_not_hold_is_refused(camera_of, family, fields, settings, message):
    with pytest.raises(InputError, match=f"^ccd: .*{message}"):
        camera_of(family, **fields)[0].configure(CameraSettings(**settings))
