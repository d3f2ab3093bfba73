import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandloom.protocols.errors import InputError
from bandloom.protocols.plan import Plan
from tests.rigs import plan


@pytest.mark.parametrize(
    ("text", "bands"),
    [
        ("450:456:2", (450, 452, 454, 456)),
        ("456:450:3", (456, 453, 450)),
        ("500", (500,)),
        ("500, 600:601:0.5", (500, 600, 600.5, 601)),
        ("500:500.3:0.1", (500, 500.1, 500.2, 500.3)),
    ],
)
def test_bands_include_the_last(text, bands):
    assert plan(text).acquisitions[0].bands == bands


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"bands": "450:900"}, "FIRST:LAST:STEP"),
        ({"bands": "450:900:0"}, "more than"),
        ({"bands": "1:1e12:1"}, "more than"),
        ({"bands": "450:905:10"}, "last band"),
        ({"bands": "500,500"}, "500.0 is listed 2 times"),
        ({"bands": "nan"}, "nan"),
        ({"exposure": 5}, "did you mean 'exposure_ms'"),
        ({"exposure_ms": -1}, "exposure_ms"),
        ({"settings": {"bining": 2}}, "did you mean 'binning'"),
        ({"name": "../up"}, "name"),
        ({"name": "OME"}, "OME-Zarr uses it"),
    ],
)
def test_a_mistake_is_named(fields, named):
    with pytest.raises(InputError, match=named):
        plan(**fields)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text("0123456789:,.-e ", max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["bands", "name", "settings"]), inner)
    ),
    max_leaves=6,
)


@given(JSON)
def test_anything_gives_a_plan_that_survives_json_or_a_clear_error(acquisition):
    try:
        parsed = Plan.parse({"acquisitions": [acquisition]}, "plan")
    except InputError as error:
        assert str(error).startswith("plan: ")
    else:
        assert Plan.model_validate_json(parsed.model_dump_json()) == parsed
