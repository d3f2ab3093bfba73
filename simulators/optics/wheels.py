"""What the rigs' filter wheels hold, by wheel and position."""

from collections.abc import Mapping

from ...protocols.plan import Acquisition
from .spectra import OPEN, Optic, glass, passband

Wheels = Mapping[str, Mapping[str, Optic]]


def _exciter(low_nm: float, high_nm: float, long_pass_nm: float | None = None) -> Optic:
    return Optic(glass(low_nm, high_nm), glass(long_pass_nm) if long_pass_nm else 1.0, excites=True)


LCTF: Wheels = {
    "excitation": {"open": OPEN, "455": _exciter(435, 475)},
    "emission": {"open": OPEN, "490lp": Optic(after=glass(490))},
}
GFP_WHEELS = {"excitation": "455", "emission": "490lp"}

# A microscope's filter cubes: each exciter brings its own barrier filter.
PUSHBROOM: Wheels = {
    "excitation": {
        "open": Optic(before=0.1),
        "330-385": _exciter(330, 385, 410),
        "470-490": _exciter(470, 490, 510),
    }
}

_NARROW_NM = (430, 530, 575)
_LONG_PASS_NM = {365: 410, 380: 425, 405: 450, 450: 495}
WIDEFIELD: Wheels = {
    "excitation": {
        "white": Optic(0.04 * glass(400, 700)),
        **{f"nb{nm}": Optic(0.25 * passband(nm, 20)) for nm in _NARROW_NM},
        **{str(nm): _exciter(nm - 25, nm + 25) for nm in _LONG_PASS_NM},
    },
    "emission": {"open": OPEN, **{f"{nm}lp": Optic(after=glass(nm)) for nm in _LONG_PASS_NM.values()}},
    "polariser": {"open": OPEN, "crossed": Optic(before=0.42, after=0.42, glare=0.001)},
}
WIDEFIELD_IMAGES = (
    Acquisition(name="white", wheels={"excitation": "white"}),
    Acquisition(name="cross-polarised", wheels={"excitation": "white", "polariser": "crossed"}),
    *(Acquisition(name=f"narrowband-{nm}", wheels={"excitation": f"nb{nm}"}) for nm in _NARROW_NM),
    *(
        Acquisition(
            name=f"fluorescence-{nm}",
            mode="fluorescence",
            wheels={"excitation": str(nm), "emission": f"{edge_nm}lp"},
        )
        for nm, edge_nm in _LONG_PASS_NM.items()
    ),
)


def in_the_way(wheels: Wheels, positions: Mapping[str, str | None]) -> Optic:
    """Combines the optics that the wheels hold in the light path.

    A wheel that is not named is at its first position; one between positions blocks the light.
    """
    optic = OPEN
    for wheel, held in wheels.items():
        optic *= held.get(positions.get(wheel, next(iter(held))) or "", Optic(after=0.0))
    return optic
