"""What each of Micro-Manager's camera adapters calls its settings. A camera may lack any of them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Family:
    em_gain: str | None = "EMGain"
    em_switch: str | None = None
    """Takes `On` and `Off`."""
    em_amplifier: dict[str, str] = field(default_factory=dict)
    """What must hold for the gain to have any effect."""
    em_settle_s: float = 0.0
    set_point: str | None = "CCDTemperatureSetPoint"
    cooler: dict[str, str] = field(default_factory=dict)
    temperature: str | None = "CCDTemperature"
    defaults: dict[str, str | int] = field(default_factory=dict)
    """In place of start-up values that spoil measurements."""
    warms_when_unloaded: bool = False
    """The adapter switches the cooler off as it shuts down."""
    echoes_exposure: bool = False
    """The exposure that it reports is the request, whatever the camera makes of it."""


STANDARD = Family()
FAMILIES = {
    "andor": Family(
        em_gain="Gain",
        em_switch="EMSwitch",
        em_amplifier={"Output_Amplifier": "Electron Multiplying"},
        em_settle_s=3.0,
        warms_when_unloaded=True,
        echoes_exposure=True,
    ),
    "pvcam": Family(em_gain="MultiplierGain"),
    "qcam": Family(
        em_amplifier={"ReadoutMode": "EM Port"},
        set_point="CCDTemperature",
        cooler={"Cooler": "On"},
        temperature=None,
        # It starts at 8 bits, and with an offset that clips the dark noise.
        defaults={"PixelType": "12bit", "Offset": 100},
    ),
    "iidc": Family(em_gain=None, set_point=None, temperature=None),
}
ADAPTERS = {"Andor": "andor", "PVCAM": "pvcam", "QCam": "qcam", "IIDC": "iidc", "dc1394": "iidc"}
# Their cameras make their pictures up.
TEST_ADAPTERS = ("DemoCamera", "SequenceTester")
# Demosaicing in the adapter mixes neighbouring pixels' counts.
RAW_COLOUR = {"Color": "OFF"}
