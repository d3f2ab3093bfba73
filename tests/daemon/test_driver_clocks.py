"""A filter driver on another clock gives settled frames or an error, never early frames or no end."""

import time

import pytest

from bandloom.protocols.errors import DeviceError
from tests.daemon.acquiring import acquiring, plan_of

BANDS = plan_of({"bands": "740:790:10"})


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("home")) as rig:
        rig.references(BANDS)
        yield rig


def use(rig, driver, time_scale):
    rig.bench.set_time_scale(time_scale)
    spec = rig.bench.rig().filters["lctf"].replace(driver=f"tests.drivers.other_clocks:{driver}")
    rig.restart(time_scale, filters={"lctf": spec})


def test_a_monotonic_moment_gives_settled_frames(rig):
    use(rig, "Monotonic", 1)
    rig.scan(BANDS)
    for _ in range(100):
        assert time.perf_counter() <= time.monotonic() <= time.perf_counter()  # noqa: TID251


@pytest.mark.parametrize("driver", ["Dated", "Duration"])
def test_a_date_or_a_duration_is_refused(rig, driver):
    use(rig, driver, 0)
    with pytest.raises(DeviceError, match=r"lctf: .*perf_counter"):
        raise DeviceError(rig.run(BANDS).journal.ending.reason)
