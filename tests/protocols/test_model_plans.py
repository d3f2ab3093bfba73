import pytest

from bandloom.protocols.models.model_plans import bare_bands, with_bands
from bandloom.protocols.plan import Plan

VIS, NIR = ({"name": name, "camera": name} for name in ("vis", "nir"))
JOIN = Plan.parse(
    {
        "join": ["vis", "nir"],
        "acquisitions": [{**VIS, "bands": "450:700:50"}, {**NIR, "bands": "650:950:50"}],
    },
    "test",
)


@pytest.mark.parametrize(
    ("bands", "taken"),
    [
        ((420, 660), {"vis": (420, 660)}),
        ((800, 1000), {"nir": (800, 1000)}),
        ((900, 500, 660), {"vis": (500, 650, 660, 700), "nir": (650, 700, 900)}),
    ],
)
def test_bands_go_to_the_camera_that_has_them(bands, taken):
    plan = with_bands(JOIN, bands)
    assert {each.camera: each.bands for each in plan.acquisitions} == taken
    assert bool(plan.join) == (len(taken) == 2)


def test_only_a_plan_of_nothing_but_bands_is_shared_out():
    assert bare_bands(Plan.parse({"acquisitions": [{"bands": "500,900"}]}, "test")) == (500, 900)
    assert bare_bands(Plan.parse({"acquisitions": [{"bands": "500", "exposure_ms": 5}]}, "test")) is None
