"""Bands that a wheel or LEDs select, from the rig file to events."""

import pytest

from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.data.events import expand
from bandloom.protocols.errors import InputError
from bandloom.protocols.plan import Acquisition
from bandloom.protocols.rig import Rig

CONTROLLERS = {"box": {"driver": "lambda-10-3", "port": "COM1"}}
BANDS = {"red": {"centre_nm": 630}, "green": {"centre_nm": 540, "width_nm": 10}}
WHEEL = {"controller": "box", "positions": ["open", "red", "green"], "bands": BANDS}
WHITE = {"white": {"kind": "halogen", "controller": "box"}}
LEDS = {
    name: {"kind": "led", "controller": "box", "shutter": name, "band": band} for name, band in BANDS.items()
}


def rig_of(camera, lamps, **wheels):
    return Rig.parse(
        {"cameras": {"c": camera}, "controllers": CONTROLLERS, "lamps": lamps, "wheels": wheels}, "rig"
    )


RIGS = {"wheel": rig_of({"filter": "w"}, WHITE, w=WHEEL), "led": rig_of({}, LEDS | WHITE)}


def channels(rig, **acquisition):
    events = expand(Acquisition.parse(acquisition, "test"), RIGS[rig])
    return [
        (each.channel.centre_nm, each.channel.width_nm, each.channel.lamp, each.targets) for each in events
    ]


def test_a_band_is_a_position_or_an_led():
    assert channels("wheel") == [(540, 10, "white", {"w": "green"}), (630, None, "white", {"w": "red"})]
    assert channels("led", bands=[630, 540]) == [(630, None, "red", {}), (540, 10, "green", {})]


def test_a_named_position_or_lamp_is_one_frame():
    assert channels("wheel", wheels={"w": "open"}) == [(None, None, "white", {"w": "open"})]
    assert channels("led", lamp="white") == [(None, None, "white", {})]


@pytest.mark.parametrize("rig", RIGS)
def test_with_no_plan_a_scan_takes_every_band(rig):
    assert PlanChoice().plan_on(RIGS[rig]).acquisitions[0].bands == (540, 630)


@pytest.mark.parametrize(
    ("rig", "acquisition", "message"),
    [
        ("wheel", {"bands": [545]}, r"545 nm is no band of wheel 'w' \(540, 630 nm\)"),
        ("led", {"bands": [545]}, "no band of the rig's LEDs"),
        ("wheel", {"bands": [540], "wheels": {"w": "open"}}, "bands or a position"),
        ("led", {"bands": [540], "lamp": "white"}, "bands or a lamp"),
    ],
)
def test_a_band_that_the_rig_lacks_is_refused(rig, acquisition, message):
    with pytest.raises(InputError, match=message):
        channels(rig, **acquisition)


@pytest.mark.parametrize(
    ("camera", "bands", "message"),
    [
        ({}, {}, "give its `bands`"),
        ({}, {"blue": {"centre_nm": 450}}, "'blue' must be one of its positions"),
        ({}, BANDS | {"open": {"centre_nm": 630}}, "both have the band 630 nm"),
        ({}, {"red": {"centre_nm": 0.63}}, "centre_nm"),
        ({"triggers_filter": True}, BANDS, "remove triggers_filter"),
    ],
)
def test_a_wrong_wheel_is_refused_with_its_cause(camera, bands, message):
    with pytest.raises(InputError, match=message):
        rig_of({"filter": "w", **camera}, WHITE, w=WHEEL | {"bands": bands})
