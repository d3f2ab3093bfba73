"""Under every fault, a call has truly done what it says, or raises an error that names the device."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from bandloom.drivers import lambda10, oriel
from bandloom.drivers.registry import connect
from bandloom.drivers.serial import link
from bandloom.protocols.errors import DeviceError
from bandloom.protocols.rig import FilterSpec, LampSpec, SerialSpec, StageSpec
from bandloom.simulators.faults import FaultKind, FaultSchedule
from bandloom.simulators.firmware.catalogue import make_device
from bandloom.simulators.ports import SocketPort

KINDS = get_args(FaultKind)


def use_filter(lctf, truth, dice):
    bands = [dice.choice([450, 500, 600.5]) for _ in range(3)]
    if dice.random() < 0.7:
        lctf.tune(bands[0])
        yield truth.wavelength_nm == bands[0]
    else:
        lctf.arm(bands)
        yield truth.wavelength_nm == bands[0]
    for _ in range(2):
        yield lctf.wavelength_nm() == truth.wavelength_nm
        truth._drive(dice.randrange(430, 700))  # As from its panel.


def use_controller(sutter, truth, dice):
    shutter, is_open, wheel, position = (
        dice.choice("AB"),
        dice.random() < 0.5,
        dice.choice("ABC"),
        dice.randrange(3),
    )
    sutter.set_shutter(shutter, is_open)
    yield truth.is_open(shutter) == is_open
    yield sutter.shutters() == {each: truth.is_open(each) for each in "AB"}
    sutter.set_wheel(wheel, position)
    yield truth.wheel_positions[wheel].latest == position
    yield sutter.wheels() == {each: truth.wheel_positions[each].latest for each in "ABC"}


def use_lamp(lamp, truth, dice):
    truth.faulted = False
    on, before, level = dice.random() < 0.7, truth.ignitions, dice.choice([0, 0.5, 1])
    lamp.switch(on)
    yield truth.lit == on and truth.ignitions <= before + 1
    yield lamp.is_on() == truth.lit
    lamp.set_level(level)
    readings = lamp.readings()
    yield (readings["level"], lamp.hours()) == (level, 120) and readings["watts"] in (
        0,
        200 + 100 * level,
    )
    truth._burn(not truth.lit)  # As from its panel.
    yield lamp.is_on() == truth.lit


def use_stage(stage, truth, dice):
    if not stage.is_homed():
        stage.home()
    target = dice.choice([5, 50, 100, 110])
    stage.start_move(target)
    told = stage.finish_move()
    yield abs(told - target) < 0.03 and abs(truth.axis.position_um() - target) < 0.03


STAGE = {"limits_um": (5, 500), "backlash_um": 5, "settle_ms": 0}
LAMP = {"controller": "c", "options": {"range_w": [200, 300]}}
DEVICES = {
    "varispec": (FilterSpec, {"driver": "varispec"}, use_filter),
    "kurios": (FilterSpec, {"driver": "kurios"}, use_filter),
    "lambda": (SerialSpec, {"driver": "lambda-10-3"}, use_controller),
    "oriel": (LampSpec, {"driver": "oriel", **LAMP}, use_lamp),
    "zaber": (StageSpec, {"driver": "zaber", "um_per_step": 0.047625, **STAGE}, use_stage),
    "optosigma": (StageSpec, {"driver": "optosigma", "um_per_step": 1, **STAGE}, use_stage),
}


def ordeal(name, kinds, seed, rounds=10):
    spec_class, fields, use = DEVICES[name]
    truth, dice = make_device(name, {})[0], random.Random(seed)

    def use_once():
        try:
            for step, is_true in enumerate(use(device, truth, dice)):
                assert is_true, f"{name}, step {step}, after {port.fault_log}"
        except DeviceError as error:
            assert str(error).startswith("unit: ")
            return False
        return True

    with SocketPort(truth, time_scale=0) as port:
        device, deadline = None, time.perf_counter() + 60
        while device is None:  # Deadlines are short here, and the machine may be busy.
            assert time.perf_counter() < deadline
            with contextlib.suppress(DeviceError):
                device = connect("unit", spec_class(port=port.url, **fields))
        with contextlib.closing(device):
            rates = dict.fromkeys(kinds, 0.12 / len(kinds))
            port.faults = FaultSchedule(seed=seed, rates=rates, at={2: kinds[0]}, seconds=0.13)
            for _ in range(rounds):
                use_once()
            assert port.fault_log
            port.faults = FaultSchedule()
            while not use_once():
                assert time.perf_counter() < deadline, f"{name} does not recover from {kinds}"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(link, "REPLY_SECONDS", 0.1)
    monkeypatch.setattr(link, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(lambda10, "MOVE_SECONDS", 0.1)
    monkeypatch.setattr(oriel, "SWITCH_REPLY_SECONDS", 0.1)
    monkeypatch.setattr(oriel, "IGNITION_SECONDS", 0.1)


@pytest.mark.parametrize("name", DEVICES)
def test_no_call_claims_what_is_untrue_and_the_driver_recovers(name, impatient):
    schedules = [*([kind] for kind in KINDS), KINDS, ["late", "doubled", "lost"]]
    with ThreadPoolExecutor(len(schedules)) as pool:
        list(pool.map(lambda seed: ordeal(name, schedules[seed], seed), range(len(schedules))))


def test_a_schedule_is_plain_data_and_repeats_with_its_seed():
    schedule = FaultSchedule(seed=3, rates={"late": 0.2, "lost": 0.2}, at={7: "unplug"})
    copy = FaultSchedule.model_validate_json(schedule.model_dump_json())
    struck = [schedule.fault(request) for request in range(100)]
    assert struck == [copy.fault(request) for request in range(100)]
    assert struck != [schedule.replace(seed=4).fault(request) for request in range(100)]
    assert struck[7] == "unplug" and set(struck) == {None, "late", "lost", "unplug"}


@pytest.mark.parametrize(
    ("fault", "heard"),
    [
        ("lost", b"STB21\r"),
        ("doubled", b"69920\r69920\rSTB21\r"),
        ("unsolicited", b"?\r\n69920\rSTB21\r"),
        ("split", b"69920\rSTB21\r"),
    ],
)
def test_the_line_plays_each_fault(fault, heard, cleanup):
    truth = make_device("oriel", {})[0]
    port = cleanup.enter_context(SocketPort(truth, time_scale=0, faults=FaultSchedule(at={0: fault})))
    line = cleanup.enter_context(
        contextlib.closing(link.Link("unit", SerialSpec(driver="", port=port.url), [1]))
    )
    line.send(b"IDN?\r", flush=False)
    while not port.fault_log:
        time.sleep(0.001)
    line.send(b"STB?\r", flush=False)
    assert line.read(len(heard)) == heard


@pytest.mark.parametrize("name", ["varispec", "kurios", "zaber"])
def test_another_unit_is_refused_at_first_and_after_replugging(name, cleanup, connected):
    spec_class, fields, use = DEVICES[name]
    truth = make_device(name, {})[0]
    port = cleanup.enter_context(SocketPort(truth, time_scale=0))
    with pytest.raises(DeviceError, match=r"^unit: .*serial number \d+, not 1\."):
        connect("unit", spec_class(port=port.url, serial_number="1", **fields))
    device = connected("unit", spec_class(port=port.url, **fields))
    port.faults = FaultSchedule(at={0: "unplug"}, seconds=0.05)
    truth.serial_number = 777
    getattr(truth, "facts", {})["system.serial"] = 777
    message = ""
    while "serial number 777" not in message:
        with pytest.raises(DeviceError) as caught:
            list(use(device, truth, random.Random(0)))
        message = str(caught.value)


def test_two_filters_whose_ports_were_swapped_are_both_refused(serve):
    units = [make_device("varispec", {})[0] for _ in range(2)]
    units[1].serial_number = 777
    ports = [serve(unit) for unit in units]
    for unit, own, other in zip(units, ports, reversed(ports), strict=True):
        spec = FilterSpec(driver="varispec", port=other, serial_number=str(unit.serial_number))
        with pytest.raises(DeviceError, match="two ports were swapped"):
            connect("lctf", spec)
        with contextlib.closing(connect("lctf", spec.replace(port=own))) as found:
            assert str(unit.serial_number) in found.identity
