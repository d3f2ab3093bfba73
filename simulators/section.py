"""A thin frozen section of oral cancer, on a slide."""

import numpy as np

from .optics.spectra import GRID_NM, passband
from .phantom import HEALTHY, TUMOUR
from .scenes.canvas import Canvas, inside
from .scenes.scene import Emission, Scene

SLIDE_TRANSMITTANCE = 0.92
SECTION_LAYER = 2


def make_section(subject: int, shape: tuple[int, int] = (1000, 1000)) -> Scene:
    """Makes a tissue section on a slide.

    Its "reflectance" is what it transmits. The tumour has more NADH, and less collagen and FAD.
    """
    canvas = Canvas(subject, (shape[0], shape[1]), layer=SECTION_LAYER)
    _, _, distance = canvas.lesion()
    tumour, between = inside(distance), canvas.new_rng().uniform
    fibres = canvas.vessels(10, 0.008)
    cells = canvas.mottle(0.35, 32)
    emission = Emission.of(
        collagen=between(0.08, 0.14) * canvas.mottle(0.4, 8) * (1 - between(0.5, 0.75) * tumour),
        elastin=between(0.04, 0.08) * fibres * (1 - 0.5 * tumour),
        NADH=between(0.03, 0.05) * cells * (1 + between(0.7, 1.3) * tumour),
        FAD=between(0.04, 0.07) * canvas.mottle(0.35, 16) * (1 - between(0.3, 0.5) * tumour),
        porphyrin=0.012 * canvas.spots(60, 0.01, 0.05) * (0.2 + tumour),
    )
    # So thin a layer takes away light in proportion to what is in it.
    scatter = (0.12 * cells * (1 + 0.5 * tumour)).clip(max=0.35)
    blood = (0.08 * canvas.mottle(0.4) * (1 + tumour)).clip(max=0.35)
    haemoglobin = passband(415, 40) + 0.3 * passband(542, 25) + 0.3 * passband(577, 20)
    spectra = SLIDE_TRANSMITTANCE * np.stack([np.ones_like(GRID_NM), -500 / GRID_NM, -haemoglobin])
    maps = np.stack([np.ones_like(blood), scatter, blood], dtype=np.float32)
    labels = np.where(distance < 1, TUMOUR, HEALTHY).astype(np.uint8)
    return Scene(maps, spectra, labels, canvas.blank(), lambda: emission)
