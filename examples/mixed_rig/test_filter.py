"""A real filter in a rig that is otherwise simulated. From this folder:

pytest --bandloom-sim=lctf --bandloom-rig=rig.toml --bandloom-real=lctf --bandloom-move
"""

from collections.abc import Callable
from typing import Any

from bandloom.client import Client


def test_it_conforms(bandloom_check: Callable[[], object]) -> None:
    bandloom_check()


def test_it_reaches_our_band(bandloom_device: Callable[[str], Any]) -> None:
    lctf = bandloom_device("lctf")
    lctf.tune(577)
    assert lctf.wavelength_nm() == 577


def test_the_daemon_tunes_it(bandloom_client: Client) -> None:
    bandloom_client.set_device("lctf", "wavelength_nm", 542)
    assert bandloom_client.status().devices["lctf"].readings["wavelength_nm"] == 542
