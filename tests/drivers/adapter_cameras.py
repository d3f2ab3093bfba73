"""Python cameras with the property names and habits of four compiled adapters."""

import time
from typing import ClassVar

from tests.drivers.awkward_camera import AwkwardCamera

made = []


class Adapter(AwkwardCamera):
    """`PROPERTIES` gives each one's start-up value, and its limits as a tuple or its choices as a list."""

    get_gain = set_gain = None

    def __init__(self):
        super().__init__()
        made.append(self)
        self.values = {name: value for name, (value, _) in self.PROPERTIES.items()}
        self.gains = [(time.perf_counter(), self.true_gain())]
        for name, (value, bounds) in self.PROPERTIES.items():
            self.register_property(
                name,
                getter=lambda device, name=name: device.values[name],
                setter=bounds and (lambda device, value, name=name: device.store(name, value)),
                property_type=type(value),
                limits=bounds if isinstance(bounds, tuple) else None,
                allowed_values=bounds if isinstance(bounds, list) else None,
                is_read_only=bounds is None,
            )

    def store(self, name, value):
        self.values[name] = type(self.values[name])(value)
        if self.true_gain() != self.gains[-1][1]:
            self.gains.append((time.perf_counter(), self.true_gain()))

    def true_gain(self):
        return 1


class Andor(Adapter):
    """Left with a high gain stored, which switching on would apply at once."""

    PROPERTIES: ClassVar = {
        "Gain": (900, (2, 1000)),
        "EMSwitch": ("Off", ["On", "Off"]),
        "Output_Amplifier": ("Electron Multiplying", ["Electron Multiplying", "Conventional"]),
        "CCDTemperatureSetPoint": (-20, (-100, 20)),
        "CCDTemperature": (-18, None),
    }

    def true_gain(self):
        return self.values["Gain"] if self.values["EMSwitch"] == "On" else 1


class Pvcam(Adapter):
    """Its `Gain` is the analogue one."""

    PROPERTIES: ClassVar = {
        "MultiplierGain": (500, (1, 1000)),
        "Gain": ("2", ["1", "2", "3"]),
        "Color": ("ON", ["ON", "OFF"]),
        "CCDTemperatureSetPoint": (-20.0, (-90.0, 20.0)),
        "CCDTemperature": (-18.0, None),
    }

    def true_gain(self):
        return self.values["MultiplierGain"]


class Qcam(Adapter):
    """Starts at 8 bits with no offset, and its `CCDTemperature` is the set point."""

    PROPERTIES: ClassVar = {
        "EMGain": (1, (1, 1000)),
        "ReadoutMode": ("EM Port", ["Normal", "EM Port"]),
        "ReadoutTime": ("20.0 MHz", [" 5.0 MHz", "20.0 MHz"]),
        "PixelType": ("8bit", ["8bit", "12bit"]),
        "Offset": (0, (0, 4095)),
        "Color": ("ON", ["ON", "OFF"]),
        "Cooler": ("Off", ["On", "Off"]),
        "CCDTemperature": (0, (-80, 20)),
    }

    def true_gain(self):
        return self.values["EMGain"]

    def dtype(self):
        return "uint8" if getattr(self, "values", {}).get("PixelType") == "8bit" else "uint16"


class Iidc(Adapter):
    PROPERTIES: ClassVar = {
        "Gain (dB)": (0.0, (0.0, 24.0)),
        "Video mode": ("[f7-m0] 1032x778 Mono8", ["[f7-m0] 1032x778 Mono8", "[f7-m0] 1032x778 Mono16"]),
    }
