"""What is kept of a scan's regions, and how repeats become one site."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...pipeline.regions.features import Features, lit_colours
from ...protocols.errors import InputError
from ...protocols.models.regions import ImageType


@dataclass(frozen=True, eq=False)
class Site:
    subject: str
    name: str
    value: int
    """Its class."""
    images: Mapping[str, Features]


@dataclass(frozen=True, eq=False)
class RegionSample:
    """One scan."""

    name: str
    images: Mapping[str, ImageType]
    classes: Mapping[int, str]
    sites: Sequence[Site]
    place: str | None = None
    """A subject's scans of one place are repeats. None for a scan that repeats no other."""


def averaged(samples: Sequence[RegionSample]) -> list[Site]:
    """Regions of one name and class in repeats become one site, from those repeats that are usable."""
    repeats: dict[Hashable, list[Site]] = {}
    for number, sample in enumerate(samples):
        place = number if sample.place is None else sample.place
        for site in sample.sites:
            repeats.setdefault((site.subject, place, site.name.casefold(), site.value), []).append(site)
    return [replace(same[0], images=_mean_images(same)) for same in repeats.values()]


def common_images(samples: Sequence[tuple[str, Mapping[str, ImageType]]]) -> list[ImageType]:
    """Those that all the named scans have."""
    first_name, first = samples[0]
    shared = dict(first)
    for name, images in samples:
        shared = {key: image for key, image in shared.items() if key in images}
        if not shared:
            raise InputError(
                f"Region methods need colour images that every scan has, but {name} has "
                f"{', '.join(images) + ', none of which all before it have' if images else 'none'}."
            )
        for key, image in shared.items():
            if difference := image.difference(images[key]):
                raise InputError(f"In {name}, the image '{key}' {difference} as in {first_name}.")
    return list(shared.values())


def as_mostly_lit(image: ImageType, sites: Sequence[Site]) -> ImageType:
    found = (site.images.get(image.name, "") for site in sites)
    colours = Counter(lit_colours(each) for each in found if not isinstance(each, str))
    return image.replace(colours=colours.most_common(1)[0][0]) if colours else image


def _mean_images(sites: Sequence[Site]) -> dict[str, Features]:
    means: dict[str, Features] = {}
    for image in dict.fromkeys(name for site in sites for name in site.images):
        found = [site.images[image] for site in sites if image in site.images]
        usable = [each for each in found if not isinstance(each, str)]
        colours = max(map(lit_colours, usable), key=len, default=())
        usable = [each for each in usable if lit_colours(each) == colours]
        means[image] = np.mean(usable, axis=0) if usable else found[0]
    return means
