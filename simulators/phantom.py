"""A patch of skin or mucosa with a raised tumour. Lengths are fractions of the field's longer side."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..protocols.errors import InputError
from .optics.spectra import GRID_NM
from .scenes.canvas import FULL_SHAPE, Canvas, inside
from .scenes.scene import Emission, Scene
from .scenes.tissue import Tissue

HEALTHY, TUMOUR = 1, 2
CLASS_NAMES = ("healthy", "tumour")
Grade = Literal["non-neoplastic", "dysplasia", "carcinoma"]
GRADES: tuple[Grade, ...] = get_args(Grade)
# Neighbouring grades overlap, as they do in patients.
_SEVERITY = ((0.0, 0.35), (0.3, 0.8), (0.65, 1.1))

# The tissue model runs on every pixel at these wavelengths only; the rest follow by regression.
_ANCHORS_NM = (445.0, 480.0, 542.0, 560.0, 596.0, 650.0, 800.0, 960.0)
_MORE_ANCHORS_NM = (415.0, 510.0, 576.0, 615.0, 700.0, 760.0, 900.0)
_REGRESSION_PIXELS = 1500

SEVERITIES = (0.4, 1.1)
# The share of the epidermis that melanosomes fill, after S. Jacques's ranges.
SKIN_TONES = {"light": (0.013, 0.063), "medium": (0.063, 0.16), "dark": (0.16, 0.43)}


class Traits(NamedTuple):
    """What sets one varied phantom apart. `make_phantom`'s tumours have a severity of 1."""

    severity: float
    melanin: float

    @classmethod
    def of(cls, subject: int) -> "Traits":
        """Draws a subject's traits. Subjects take the skin tones in turn."""
        rng = np.random.default_rng((subject, 0x7A1))
        low, high = list(SKIN_TONES.values())[subject % len(SKIN_TONES)]
        return cls(rng.uniform(*SEVERITIES), low * (high / low) ** rng.random())


def make_phantom(subject: int, shape: tuple[int, int] = FULL_SHAPE) -> Scene:
    """Skin, with a tumour that expresses GFP. A subject has the same anatomy at any size."""
    return _patch(subject, shape, severity=1.0, is_mucosa=False)


def make_varied_phantom(
    subject: int,
    shape: tuple[int, int] = FULL_SHAPE,
    severity: float | None = None,
    melanin: float | None = None,
) -> Scene:
    """Skin of any tone, with an uneven tumour whose margin is blurred, and benign lesions that resemble it.

    `severity` and `melanin` are the subject's own `Traits` unless given.
    """
    canvas, layer = (Canvas(subject, (shape[0], shape[1]), each) for each in (0, 2))
    own, between = Traits.of(subject), layer.new_rng().uniform
    severity, melanin = (
        own.severity if severity is None else severity,
        own.melanin if melanin is None else melanin,
    )
    if not (0 <= severity <= 2 and 0 <= melanin <= 1):
        raise InputError("A phantom's severity lies between 0 and 2, and its melanin between 0 and 1.")
    site = canvas.lesion()
    tumour = severity * inside(site[2], between(0.06, 0.2) * layer.mottle(0.3)) * layer.mottle(0.2, 8)
    tissue = _tissue(canvas, tumour, melanin)
    # Within a tumour, blood and oxygen vary apart.
    tissue = tissue._replace(
        blood=tissue.blood * np.exp(0.25 * tumour * layer.texture(8, 64)),
        oxygenation=tissue.oxygenation + 0.06 * tumour * layer.texture(8, 64),
    )
    tissue = _with_look_alikes(tissue, layer, site[2])
    return _scene(canvas, subject, site, tissue, tumour, _skin_emission, _ANCHORS_NM + _MORE_ANCHORS_NM)


def _with_look_alikes(tissue: Tissue, canvas: Canvas, distance: np.ndarray) -> Tissue:
    """Adds an inflamed patch, a bruise, a scar and a naevus, all clear of the tumour."""
    rng = canvas.new_rng()
    places = rng.random((40, 2)) * canvas.extent
    clearance = distance[
        *np.minimum(places[:, ::-1] * canvas.side, np.subtract(canvas.shape, 1)).astype(int).T
    ]
    inflamed, bruise, scar, naevus = (
        rng.uniform(0.5, 1) * inside(canvas.lobed_distance(place, rng.uniform(0.035, 0.07)), 0.2)
        for place in places[np.argsort(clearance < 1.6, kind="stable")[:4]]
    )
    return tissue._replace(
        blood=tissue.blood * (1 + 1.2 * inflamed + 0.9 * bruise - 0.4 * scar),
        oxygenation=np.clip(tissue.oxygenation + 0.05 * inflamed - 0.2 * bruise, 0.05, 0.99),
        melanin=tissue.melanin * (1 - 0.4 * scar) + 0.08 * naevus,
        water=tissue.water + 0.15 * inflamed,
        scattering=tissue.scattering * (1 + 0.15 * scar),
        scattering_power=tissue.scattering_power - 0.2 * scar - 0.1 * inflamed,
    )


def usual_grade(subject: int) -> Grade:
    return GRADES[-1 - subject % len(GRADES)]


def make_mucosa(subject: int, shape: tuple[int, int] = FULL_SHAPE, grade: Grade | None = None) -> Scene:
    """Oral mucosa with a suspicious site, which is labelled as tumour unless it is non-neoplastic."""
    grade = grade or usual_grade(subject)
    if grade not in GRADES:
        raise InputError(f"A lesion's grade is one of {', '.join(GRADES)}, not '{grade}'.")
    severity = np.random.default_rng((subject, 0x6AD)).uniform(*_SEVERITY[GRADES.index(grade)])
    scene = _patch(subject, shape, float(severity), is_mucosa=True)
    if grade == "non-neoplastic":
        scene.labels[:] = HEALTHY
    return scene


def _patch(subject: int, shape: tuple[int, int], severity: float, is_mucosa: bool) -> Scene:
    canvas = Canvas(subject, (shape[0], shape[1]))
    site = canvas.lesion()
    tumour = severity * inside(site[2])
    tissue = _tissue(canvas, tumour)
    if is_mucosa:
        tissue = tissue._replace(melanin=0.15 * tissue.melanin, blood=1.8 * tissue.blood)
    emission = _mucosa_emission if is_mucosa else _skin_emission
    return _scene(canvas, subject, site, tissue, tumour, emission, _ANCHORS_NM)


def _scene(
    canvas: Canvas,
    subject: int,
    site: tuple[np.ndarray, float, np.ndarray],
    tissue: Tissue,
    tumour: np.ndarray,
    emission: Callable[[Canvas, np.ndarray], dict[str, np.ndarray]],
    anchors_nm: tuple[float, ...],
) -> Scene:
    centre, radius, distance = site
    maps = np.stack([tissue.reflectance(nm) for nm in anchors_nm])
    spectra = _regress_spectra(tissue, maps, canvas.new_rng())
    maps *= _shading(canvas, distance, radius)
    labels = np.where(distance < 1, TUMOUR, HEALTHY).astype(np.uint8)

    def make_emission() -> Emission:
        layer = Canvas(subject, canvas.shape, layer=1)
        amounts = emission(layer, tumour)
        # Blood and pigment dim the fluorescence as they dim reflected green light.
        escaping = np.sqrt(maps[anchors_nm.index(542.0)].clip(min=0) / 0.3)
        return Emission.of(**{name: amount * escaping for name, amount in amounts.items()})

    return Scene(maps, spectra, labels, _glare(canvas, centre, radius), make_emission)


def _skin_emission(canvas: Canvas, tumour: np.ndarray) -> dict[str, np.ndarray]:
    between = canvas.new_rng().uniform
    return {
        "GFP": between(0.05, 0.1) * tumour * canvas.mottle(0.25),
        "FAD": between(0.025, 0.05) * canvas.mottle(0.3),
    }


def _mucosa_emission(canvas: Canvas, lesion: np.ndarray) -> dict[str, np.ndarray]:
    """Gives a map of each of the mucosa's fluorophores.

    A lesion loses stromal fluorescence and gains porphyrin; inflammation and bacteria mimic each.
    """
    between = canvas.new_rng().uniform
    left = between(0.7, 1.3) * (1 - 0.3 * canvas.spots(3, 0.06, 0.15).clip(max=1)) * canvas.mottle(0.15)
    porphyrin = between(0.3, 1) * lesion * canvas.mottle(0.5) + 0.5 * canvas.spots(8, 0.005, 0.03)
    return {
        "collagen": 0.12 * left * (1 - 0.7 * lesion),
        "NADH": 0.03 * between(0.7, 1.3) * left * (1 + 0.2 * lesion),
        "FAD": 0.04 * between(0.7, 1.3) * left * (1 - 0.55 * lesion),
        "porphyrin": 0.0005 + 0.012 * porphyrin,
    }


def _tissue(canvas: Canvas, tumour: np.ndarray, tone: float | None = None) -> Tissue:
    """Draws the skin's composition at each pixel.

    A tumour has more blood and water and less oxygen; flushes, veins and moles each mimic a part.
    """
    between = canvas.new_rng().uniform
    veins, arteries = canvas.vessels(5, 0.007), canvas.vessels(8, 0.0035)
    flush, moles = canvas.spots(3, 0.08, 0.18), canvas.spots(70, 0.004, 0.03)

    blood = between(0.004, 0.010) * np.exp(0.28 * canvas.texture(4, 512, 0.9))
    blood *= 1 + between(0.4, 0.9) * tumour + 1.3 * flush
    blood += 0.014 * veins + 0.012 * arteries
    oxygenation = between(0.70, 0.82) + 0.05 * canvas.texture(4, 128) + 0.06 * flush
    oxygenation += 0.1 * arteries - 0.14 * veins - between(0.30, 0.40) * tumour
    usual_tone = 0.015 * 4.5 ** between(0, 1)
    melanin = (usual_tone if tone is None else tone) * np.exp(0.25 * canvas.texture(4, 512)) + 0.07 * moles
    water = between(0.55, 0.68) + 0.04 * canvas.texture(4, 64) + between(0.12, 0.2) * tumour
    scattering = between(38, 54) * np.exp(0.09 * canvas.texture(8, 512, 0.95))
    scattering *= 1 + between(-0.12, 0.15) * tumour
    power = between(1.25, 1.5) + 0.06 * canvas.texture(4, 64) - between(0.1, 0.25) * tumour
    return Tissue(blood, np.clip(oxygenation, 0.05, 0.99), melanin, water, scattering, power)


def _regress_spectra(tissue: Tissue, maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    chosen = rng.integers(0, maps[0].size, _REGRESSION_PIXELS)
    sample = Tissue(*(field.ravel()[chosen].astype(float) for field in tissue))
    knots = GRID_NM[::2]
    exact = np.stack([sample.reflectance(float(nm)) for nm in knots], axis=1)
    anchors = maps.reshape(len(maps), -1)[:, chosen].T.astype(float)
    return np.stack([np.interp(GRID_NM, knots, row) for row in np.linalg.lstsq(anchors, exact)[0]])


def _shading(canvas: Canvas, distance: np.ndarray, radius: float) -> np.ndarray:
    """Shades a matt surface in slanting light: the tumour's dome, the body's curve and the skin's grain."""
    between = canvas.new_rng().uniform
    height = float(between(0.25, 0.45) * radius) * np.maximum(1 - (distance / 1.15) ** 2, 0) ** 2
    height += 0.008 * canvas.texture(4, 4)
    slope_y, slope_x = np.gradient(height * canvas.side)
    lit = (1 + 0.25 * slope_x + 0.2 * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    return lit * between(0.85, 1.05) * np.exp(0.035 * canvas.texture(32, 1024, 1.0))


def _glare(canvas: Canvas, centre: np.ndarray, radius: float) -> np.ndarray:
    """Draws highlights, half of them on the side of the dome that faces the lamp."""
    rng, image = canvas.new_rng(), canvas.blank()
    for index in range(18):
        on_dome = centre + radius * rng.normal(-0.25, 0.25, 2)
        place = on_dome if index % 2 else rng.random(2) * canvas.extent
        canvas.add_spot(image, place, rng.uniform(0.005, 0.017, 2), rng.uniform(3, 9))
    image[image < 0.1] = 0
    return image
