import pytest

from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import LampSpec
from bandloom.simulators.firmware.oriel import Oriel

OUTPUT = "tests.support.python_devices:AnalogueOutput"


@pytest.fixture
def lamp_with(connected):
    return lambda driver, port=None, **options: connected(
        "lamp", LampSpec(driver=driver, controller="c", port=port, options=options)
    )


@pytest.mark.parametrize("other_reading", [False, True])
@pytest.mark.parametrize("power_mode", [False, True])
def test_oriel_lights_once_dims_and_goes_out(serve, lamp_with, other_reading, power_mode):
    supply = Oriel(other_reading=other_reading)
    supply.power_mode = power_mode
    lamp = lamp_with("oriel", serve(supply, 0.02), range_w=[200, 300], range_a=[10, 15])
    assert (lamp.identity, lamp.is_on(), supply.ignitions) == ("Oriel 69920", False, 0)
    for _ in range(2):
        lamp.switch(True)
        assert supply.lit and supply.ignitions == 1
    lamp.set_level(0.5)
    assert lamp.readings() == {"level": 0.5, "watts": 250} and lamp.hours() == 120
    lamp.switch(False)
    assert not supply.lit and not supply.panel_locked


def test_a_failed_ignition_is_reported_with_the_hours_and_not_repeated(serve, lamp_with):
    supply = Oriel(ignites=False, hours=980)
    lamp = lamp_with("oriel", serve(supply))
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"^lamp: .*fault, at 980 lamp hours"):
            lamp.switch(True)
    assert supply.ignitions == 1
    lamp.switch(False)


def test_oriel_is_dimmed_only_within_a_rated_range(serve, lamp_with):
    supply = Oriel(lit=True)
    port = serve(supply)
    lamp = lamp_with("oriel", port)
    with pytest.raises(InputError, match=r"options\.range_w"):
        lamp.set_level(0.5)
    lamp.close()
    lamp = lamp_with("oriel", port, range_w=[200, 900])
    with pytest.raises(InputError, match="from 0 to 1"):
        lamp.set_level(1.5)
    with pytest.raises(DeviceError, match=r"^lamp: it refuses P-PRESET=900"):
        lamp.set_level(1)
    assert supply.output.latest == 1


def test_an_analogue_lamp_keeps_its_level_while_off(lamp_with):
    lamp = lamp_with("analogue", python_device=OUTPUT, arguments={"volts": 4})
    assert lamp.is_on() and lamp.readings() == {"level": 0.8}
    lamp.switch(False)
    lamp.set_level(0.3)
    assert not lamp.is_on()
    lamp.switch(True)
    assert lamp.readings() == {"level": 0.3}


def test_an_analogue_output_comes_from_a_config_file(lamp_with, tmp_path):
    config = tmp_path / "dac.cfg"
    config.write_text(f"#py pyDevice,DAC,{OUTPUT.replace(':', ',')}\nProperty,Core,Initialize,1\n")
    lamp = lamp_with("analogue", config=str(config), device="DAC", level=0.5)
    lamp.switch(True)
    assert lamp.readings() == {"level": 0.5}
    with pytest.raises(InputError, match=r"^lamp: 'DAC' has no property 'Volt'"):
        lamp_with("analogue", config=str(config), device="DAC", property="Volt")


def test_a_manual_lamp_claims_nothing(lamp_with):
    lamp = lamp_with("manual")
    assert lamp.is_on() is None and lamp.readings() == {}
    with pytest.raises(InputError, match=r"^lamp: switch it on by hand"):
        lamp.switch(True)
