"""A plan's expansion into events, on the example rig files and with no hardware."""

from pathlib import Path

import pytest

from bandloom.protocols.data.events import expand
from bandloom.protocols.errors import InputError
from bandloom.protocols.plan import Acquisition
from bandloom.store.settings import read_rig

EXAMPLES = Path(__file__).parents[2] / "examples/rigs"
OPEN = {"excitation": "open", "emission": "open"}


def events_of(rig, **acquisition):
    return expand(Acquisition.parse(acquisition, "test"), read_rig(EXAMPLES / f"{rig}.toml"))


@pytest.mark.parametrize(
    ("acquisition", "expected"),
    [
        (
            {"bands": "900,500,800"},
            [(900, "infrared", OPEN), (500, "xenon", OPEN), (800, "xenon", OPEN)],
        ),
        ({"bands": [900], "lamp": "xenon"}, [(900, "xenon", OPEN)]),
        (
            {"bands": "520:530:10", "wheels": {"emission": "490lp"}},
            [(nm, "xenon", OPEN | {"emission": "490lp"}) for nm in (520, 530)],
        ),
    ],
)
def test_bands_become_channels_in_the_plans_order(acquisition, expected):
    found = [
        (each.index, each.channel.centre_nm, each.channel.lamp, each.targets, each.positions_um)
        for each in events_of("lctf", **acquisition)
    ]
    assert found == [
        (index, nm, lamp, {"lctf": nm, **wheels}, {}) for index, (nm, lamp, wheels) in enumerate(expected)
    ]


def test_lines_become_positions_in_one_channel():
    events = events_of("pushbroom", lines={"start_um": 100, "step_um": 2.5, "count": 3})
    assert [(each.index, *each.positions_um.values()) for each in events] == [(0, 100), (1, 102.5), (2, 105)]
    assert all(each.channel == events[0].channel and each.channel.centre_nm is None for each in events)
    assert events[1].in_place.targets == events[1].channel.states


def test_a_whole_frame_is_one_event():
    (event,) = events_of("widefield", camera=next(iter(read_rig(EXAMPLES / "widefield.toml").cameras)))
    assert (event.index, event.band, event.positions_um, event.earliest_s) == (0, 0, {}, 0)


@pytest.mark.parametrize(
    ("rig", "acquisition", "message"),
    [
        ("lctf", {}, "give bands"),
        ("lctf", {"lines": {"step_um": 1, "count": 2}}, "no spectrograph"),
        ("lctf", {"bands": [300]}, "covers 300 nm"),
        ("lctf", {"bands": [500], "lamp": "sun"}, "lamp 'sun'"),
        ("lctf", {"bands": [500], "wheels": {"emission": "red"}}, "no 'red'"),
        ("lctf", {"bands": [500], "wheels": {"spare": "open"}}, "no wheel 'spare'"),
        ("lctf", {"bands": [500], "camera": "other"}, "set camera"),
        ("pushbroom", {}, "give lines"),
        ("pushbroom", {"bands": [500]}, "no filter"),
        ("pushbroom", {"lines": {"step_um": 1e6, "count": 2}}, "leave the"),
    ],
)
def test_what_the_rig_cannot_take_is_refused(rig, acquisition, message):
    with pytest.raises(InputError, match=message):
        events_of(rig, **acquisition)
