from concurrent.futures import ThreadPoolExecutor

import pytest

from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import StageSpec
from bandloom.simulators.firmware.optosigma import OptoSigma
from bandloom.simulators.firmware.python_devices import LinearStage
from bandloom.simulators.firmware.zaber import Zaber
from bandloom.simulators.ports import SocketPort
from tests.rigs import until

VARIANTS = {
    "zaber 6": ("zaber", lambda: Zaber(travel_um=12000), {}),
    "zaber 7": (
        "zaber",
        lambda: Zaber(travel_um=12000, firmware=7, alerts=True, checksums=True, address=3),
        {"address": 3},
    ),
    "gsc-01": ("optosigma", lambda: OptoSigma(um_per_step=2, travel_um=12000), {}),
    "shot": (
        "optosigma",
        lambda: OptoSigma(axes=2, acknowledges=False, plus_sign=True),
        {"acknowledges": False},
    ),
    "micromanager": ("micromanager-stage", None, {"python_device": f"{__name__}:Watched"}),
}


class Watched(LinearStage):
    def __init__(self, time_scale):
        super().__init__(travel_um=12000, time_scale=time_scale)
        Watched.latest = self


@pytest.fixture(params=VARIANTS)
def staged(request, cleanup, connected):
    """Gives the driver, the true axis, and a way to cut the controller's power."""
    driver, make, options = VARIANTS[request.param]

    def staged(time_scale=0, **changes):
        fields = {"driver": driver, "limits_um": (6, 11000), "backlash_um": 6, "settle_ms": 0} | changes
        if make is None:
            stage = connected(
                "relay", StageSpec(options=options | {"arguments": {"time_scale": time_scale}}, **fields)
            )
            axis = Watched.latest.axis
            return stage, axis, lambda: (axis.stop(), axis.zero())
        firmware = make()
        port = cleanup.enter_context(SocketPort(firmware, time_scale=time_scale))
        spec = StageSpec(port=port.url, um_per_step=firmware.axis.um_per_step, options=options, **fields)
        return connected("relay", spec), firmware.axis, lambda: port.inject("power_cycle")

    return staged


def move(stage, position_um):
    stage.start_move(position_um)
    return stage.finish_move()


@pytest.mark.parametrize("staged", ["zaber 6", "gsc-01", "micromanager"], indirect=True)
def test_a_thousand_steps_do_not_drift(staged):
    stage, axis, _ = staged()
    stage.home()
    for line in range(1000):
        wanted = 100 + 10.3 * line
        told = move(stage, wanted)
        assert abs(axis.position_um() - wanted) <= axis.um_per_step / 2 + 1e-6
        assert told == pytest.approx(axis.position_um(), abs=1e-3)


@pytest.mark.parametrize(("backlash_um", "error_um"), [(6, 0), (0, 3)])
def test_backlash_is_real_and_taken_up(staged, backlash_um, error_um):
    stage, axis, _ = staged(backlash_um=backlash_um)
    stage.home()
    for wanted in (400, 200, 6):
        assert move(stage, wanted) == pytest.approx(wanted, abs=0.03)
    assert axis.position_um() == pytest.approx(6 + error_um, abs=0.03)


def test_moves_need_homing_and_limits_and_homing_again_after_a_power_cycle(staged):
    stage, axis, cut_power = staged()
    for _ in range(2):
        before = axis.position_um()
        assert not stage.is_homed()
        with pytest.raises(DeviceError, match=r"^relay: .*home it"):
            stage.start_move(100)
        assert axis.position_um() == before
        stage.home()
        for outside in (5, 11001, float("nan")):
            with pytest.raises(InputError, match=r"^relay: .*outside its limits"):
                stage.start_move(outside)
        assert move(stage, 300) == pytest.approx(axis.position_um(), abs=0.03) == stage.position_um()
        cut_power()
        stage.stop()


def test_a_move_takes_time_and_can_be_stopped_or_cut(staged):
    stage, axis, cut_power = staged(time_scale=0.2)
    stage.home()
    assert move(stage, 500) == pytest.approx(axis.position_um(), abs=0.03) and not axis.moving
    stage.start_move(11000)
    stage.stop()
    assert not axis.moving and stage.is_homed()
    assert move(stage, 400) == pytest.approx(axis.position_um(), abs=0.03)
    stage.start_move(11000)
    cut_power()
    with pytest.raises(DeviceError, match=r"^relay: .*home it"):
        stage.finish_move()


def test_homing_may_start_far_beyond_the_limits(serve, connected, monkeypatch):
    monkeypatch.setattr("bandloom.drivers.stage.SPARE_SECONDS", 0)
    port = serve(Zaber(), time_scale=0.2)
    stage = connected("relay", StageSpec(driver="zaber", port=port, um_per_step=0.047625, limits_um=(0, 50)))
    stage.home()
    assert stage.position_um() == 0


def test_a_stage_that_is_recorded_can_be_interrupted(serve, connected, tmp_path):
    port = serve(firmware := Zaber(homed=True), time_scale=1)
    fields = {"um_per_step": 0.047625, "limits_um": (0, 50000), "record": str(tmp_path / "relay.jsonl")}
    stage = connected("relay", StageSpec(driver="zaber", port=port, **fields))
    stage.start_move(50000)
    with ThreadPoolExecutor(1) as pool:
        arrival = pool.submit(stage.finish_move)
        until(lambda: arrival.running() and firmware.axis.position_um() > 200)
        stage.interrupt()
        assert "interrupted" in str(arrival.exception())


def test_a_stall_fails_the_move(staged):
    stage, axis, _ = staged()
    stage.home()
    axis.stall()
    with pytest.raises(DeviceError, match=r"^relay: it (stalled|lost its place)"):
        move(stage, 300)
    assert not stage.is_homed()
    stage.home()
    assert move(stage, 300) == pytest.approx(axis.position_um(), abs=0.03)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"limits_um": (0, 100), "backlash_um": 5}, "within 6 to 50799 um"),
        ({"limits_um": (0, 60000)}, "within 0 to 50799 um"),
        ({"limits_um": (100, 0)}, "lower limit first"),
        ({"um_per_step": None}, "give um_per_step"),
        ({"driver": "oriel"}, "no driver of a stage"),
        ({"port": None}, "needs a port"),
        ({"options": {"adress": 2}}, "did you mean 'address'"),
    ],
)
def test_a_description_that_cannot_work_is_refused(serve, connected, fields, message):
    usual = {"driver": "zaber", "port": serve(Zaber()), "um_per_step": 0.047625, "limits_um": (0, 100)}
    with pytest.raises(InputError, match=f"^relay: .*{message}"):
        connected("relay", StageSpec(**usual | fields))


def test_the_second_axis_of_a_shot_moves_alone(serve, connected):
    firmware = OptoSigma(axes=2)
    spec = StageSpec(
        driver="optosigma", port=serve(firmware), um_per_step=1, limits_um=(0, 900), options={"axis": 2}
    )
    stage = connected("relay", spec)
    stage.home()
    move(stage, 700)
    assert [axis.position_um() for axis in firmware.axes] == [2500, 700]
