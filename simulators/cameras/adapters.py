"""The properties and habits of Micro-Manager's camera adapters, one class for each family."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

Values = Mapping[str, Any]
IIDC_MONO8, IIDC_MONO16 = "[f7-m0] 1032x778 Mono8", "[f7-m0] 1032x778 Mono16"


class Property(NamedTuple):
    default: str | int | float
    allowed: tuple[str | int, ...] | None = None
    limits: tuple[float, float] | None = None


class Adapter:
    """A camera adapter's properties. This base is a plain CCD's, with nothing to set."""

    model = "CCD"
    properties: ClassVar[dict[str, Property]] = {}
    binnings: tuple[int, ...] = (1, 2, 4, 8)
    exposure_decimals = 2
    tells_temperature = False

    def electronics(self, values: Values, bit_depth: int) -> dict[str, float]:
        """What these values make of a readout, as fields of `sensor.Electronics`."""
        return {}

    def set_point_c(self, values: Values) -> float | None:
        """Gives the cooler's set point, or None while it is off."""
        return None


class Andor(Adapter):
    model = "iXon"
    properties: ClassVar = {
        "Gain": Property(1, limits=(1, 1000)),
        "EMSwitch": Property("On", ("On", "Off")),
        "Output_Amplifier": Property("Electron Multiplying", ("Electron Multiplying", "Conventional")),
        "CCDTemperatureSetPoint": Property(-70, limits=(-90, 20)),
        "ReadoutMode": Property("30.000 MHz", ("30.000 MHz",)),
        "BaselineClamp": Property("Enabled", ("Enabled",)),
    }
    tells_temperature = True

    def electronics(self, values: Values, bit_depth: int) -> dict[str, float]:
        # While the switch is off, Gain only keeps a number.
        multiplies = values["EMSwitch"] == "On" and values["Output_Amplifier"] != "Conventional"
        return {"em_gain": values["Gain"] if multiplies else 1}

    def set_point_c(self, values: Values) -> float:
        return values["CCDTemperatureSetPoint"]


class QCam(Adapter):
    """The adapter of a Retiga. It starts with 8 bits, and with an offset that clips the dark noise."""

    model = "Retiga"
    properties: ClassVar = {
        "PixelType": Property("8bit", ("8bit", "12bit", "16bit")),
        "Gain": Property(1.0, limits=(1.0, 20.0)),
        "Offset": Property(0, limits=(0, 2047)),
        "ReadoutTime": Property("20.0 MHz", ("20.0 MHz",)),
        "Cooler": Property("Off", ("On", "Off")),
    }

    def electronics(self, values: Values, bit_depth: int) -> dict[str, float]:
        shift = 8 - bit_depth if values["PixelType"] == "8bit" else 0
        return {"gain": values["Gain"], "black": values["Offset"] / 100, "shift": shift}

    def set_point_c(self, values: Values) -> float | None:
        return 0.0 if values["Cooler"] == "On" else None


class Iidc(Adapter):
    """The adapter of a Marlin. It starts with 8 bits, puts more in the high bits of 16, and cannot bin."""

    model = "Marlin"
    properties: ClassVar = {
        "Video mode": Property(IIDC_MONO8, (IIDC_MONO8, IIDC_MONO16)),
        "Right-shift 16-bit samples": Property("No", ("No", "Yes")),
        "Gain (dB)": Property(0.0, limits=(0.0, 24.0)),
        "Brightness (black level)": Property(16, limits=(0, 255)),
    }
    binnings = (1,)
    exposure_decimals = 3

    def electronics(self, values: Values, bit_depth: int) -> dict[str, float]:
        wide = bit_depth if values["Right-shift 16-bit samples"] == "Yes" else 16
        return {
            "gain": 10 ** (values["Gain (dB)"] / 20),
            "black": values["Brightness (black level)"] / 16,
            "shift": (8 if values["Video mode"] == IIDC_MONO8 else wide) - bit_depth,
        }


ADAPTERS: dict[str | None, Adapter] = {None: Adapter(), "andor": Andor(), "qcam": QCam(), "iidc": Iidc()}
