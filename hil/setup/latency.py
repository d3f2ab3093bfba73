"""Reads the latency timer of an FTDI USB adapter, which delays each reply by 16 ms as it is delivered."""

import sys
from pathlib import Path

if sys.platform == "win32":
    import winreg

    def latency_timer_ms(port: str) -> int | None:
        """Reads an FTDI port's latency timer. Raises `OSError`, or gives None, for a port of another kind."""
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Enum\FTDIBUS") as bus:
            for number in range(winreg.QueryInfoKey(bus)[0]):
                with winreg.OpenKey(bus, rf"{winreg.EnumKey(bus, number)}\0000\Device Parameters") as key:
                    if winreg.QueryValueEx(key, "PortName")[0] == port:
                        return winreg.QueryValueEx(key, "LatencyTimer")[0]
        return None

else:
    USB_SERIAL = Path("/sys/bus/usb-serial/devices")

    def latency_timer_ms(port: str) -> int | None:
        """Reads an FTDI port's latency timer. Raises `OSError`, or gives None, for a port of another kind."""
        return int((USB_SERIAL / Path(port).name / "latency_timer").read_text(encoding="ascii"))
