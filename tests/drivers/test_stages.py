from concurrent.futures import ThreadPoolExecutor

import pytest

from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import StageSpec
from bandloom.simulators.firmware.optosigma import OptoSigma
from bandloom.simulators.firmware.zaber import Zaber
from bandloom.simulators.ports import SocketPort
from tests.drivers.checking import checked
from tests.rigs import until
from tests.support.python_devices import LinearStage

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
# Compiled. It travels 300 um and arrives at once, and has no home, no play and no power switch.
DEMO = {"adapter": "DemoCamera", "device": "DStage", "homes": False}
EVERY_STAGE = pytest.mark.parametrize("staged", [*VARIANTS, "demo"], indirect=True)


class Watched(LinearStage):
    def __init__(self, time_scale):
        super().__init__(travel_um=12000, time_scale=time_scale)
        Watched.latest = self


class DemoAxis:
    """The adapter's own record of where it is."""

    um_per_step, moving = 0.001, False

    def __init__(self, stage):
        self.position_um = lambda: float(stage._get("Position"))


@pytest.fixture(params=VARIANTS)
def staged(request, cleanup, connected, compiled):
    """Gives the driver, the true axis, and a way to cut the controller's power."""
    driver, make, options = VARIANTS.get(request.param, ("micromanager-stage", None, DEMO))

    def staged(time_scale=0, **changes):
        fields = {"driver": driver, "limits_um": (6, 11000), "backlash_um": 6, "settle_ms": 0} | changes
        if options is DEMO:
            stage = connected("relay", StageSpec(options=DEMO, **fields))
            return stage, DemoAxis(stage), None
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


@pytest.mark.parametrize("staged", ["zaber 6", "gsc-01", "micromanager", "demo"], indirect=True)
def test_a_thousand_steps_do_not_drift(staged):
    stage, axis, _ = staged()
    stage.home()
    for line in range(1000):
        wanted = 10 + (0.283 if isinstance(axis, DemoAxis) else 10.3) * line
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


@EVERY_STAGE
def test_moves_keep_to_the_limits_from_either_side(staged):
    stage, axis, _ = staged(limits_um=(6, 280))
    stage.home()
    for wanted in (280, 100, 6):
        assert move(stage, wanted) == pytest.approx(wanted, abs=0.03) == axis.position_um()
    for outside in (5, 281, float("nan")):
        with pytest.raises(InputError, match=r"^relay: .*outside its limits"):
            stage.start_move(outside)
    with pytest.raises(DeviceError, match="no move to finish"):
        stage.finish_move()
    assert axis.position_um() == pytest.approx(6, abs=0.03)


@EVERY_STAGE
def test_it_passes_the_checks_of_a_stage(staged, tmp_path):
    stage, *_ = staged(limits_um=(6, 280))
    stage.close()
    assert checked(tmp_path, "stages", {"relay": stage._spec}) >= {"homes", "moves", "stops"}


@pytest.mark.parametrize("staged", ["demo"], indirect=True)
def test_what_an_adapter_cannot_do_is_named(staged, connected):
    stage, *_ = staged()
    with pytest.raises(DeviceError, match=r"^relay: cannot move .*out of range"):
        move(stage, 11000)
    unable = connected("homing", stage._spec.replace(options=DEMO | {"homes": True}))
    assert not unable.is_homed()
    unable.home()
    assert unable.is_homed()


def test_moves_need_homing_and_homing_again_after_a_power_cycle(staged):
    stage, axis, cut_power = staged()
    for _ in range(2):
        before = axis.position_um()
        assert not stage.is_homed()
        with pytest.raises(DeviceError, match=r"^relay: .*home it"):
            stage.start_move(100)
        assert axis.position_um() == before
        stage.home()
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


@pytest.mark.parametrize(("homing_um_per_second", "seconds"), [(200, 5), (70_000, 1 / 7)])
def test_a_zaber_homes_at_the_lesser_of_two_speeds(serve, connected, homing_um_per_second, seconds):
    firmware = Zaber(travel_um=8000, homing_um_per_second=homing_um_per_second)
    port = serve(firmware, time_scale=0.01)
    stage = connected("relay", StageSpec(driver="zaber", port=port, um_per_step=0.047625, limits_um=(0, 50)))
    stage.home()
    homing = firmware.axis.motions.latest
    assert homing.end - homing.start == pytest.approx(0.01 * seconds, rel=0.01)
    # It started an eighth of the way along, and gets twice the time for the whole way.
    assert stage.timeout_s == pytest.approx(5 + 16 * seconds, rel=0.01)


@pytest.mark.parametrize("homing", [True, False])
def test_an_overdue_motion_is_stopped(staged, monkeypatch, homing):
    stage, axis, _ = staged()
    stage.home()
    move(stage, 5000)
    go = axis.go
    monkeypatch.setattr(axis, "go", lambda target, *_: go(target, 1, 1))
    monkeypatch.setattr(type(stage), "timeout_s", 0.05)
    with pytest.raises(DeviceError, match=r"^relay: still moving"):
        stage.home() if homing else move(stage, 9000)
    assert not axis.moving


@pytest.mark.parametrize(("driver", "make"), [("zaber", Zaber), ("optosigma", OptoSigma)])
def test_a_stage_whose_replies_stop_coming_is_stopped(serve, connected, monkeypatch, driver, make):
    port, axis = serve(firmware := make()), firmware.axis
    stage = connected(
        "relay", StageSpec(driver=driver, port=port, um_per_step=axis.um_per_step, limits_um=(0, 9000))
    )
    stage.home()
    go = axis.go
    monkeypatch.setattr(axis, "go", lambda target, *_: go(target, 1, 1))
    stage.start_move(9000)
    monkeypatch.setattr(firmware.line, "send", lambda data: None)
    monkeypatch.setattr("bandloom.drivers.serial.link.REPLY_SECONDS", 0.1)
    with pytest.raises(DeviceError, match=r"^relay: no answer"):
        stage.finish_move()
    until(lambda: not axis.moving)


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


def test_optosigma_takes_negative_targets_and_a_shot_s_longer_counter(serve, connected):
    def spec(axes, limits_um):
        port = serve(OptoSigma(axes=axes))
        return StageSpec(driver="optosigma", port=port, um_per_step=1, limits_um=limits_um, settle_ms=0)

    assert connected("shot", spec(2, (-268_435_455, 268_435_455))).identity.endswith("1 of 2")
    with pytest.raises(InputError, match=r"within -16777215 to 16777215"):
        connected("gsc", spec(1, (-100, 268_435_455)))
