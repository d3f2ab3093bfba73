"""Simulated widefield subjects as stored scans, with outlines as QuPath saves them."""

import json
from datetime import UTC, datetime

import numpy as np

from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.protocols.plan import Plan
from bandloom.protocols.scan import FinishStatus, ScanDescription
from bandloom.simulators.offline import WidefieldSubject
from bandloom.simulators.optics import wheels
from bandloom.store.scan import ScanWriter


def store(subject: WidefieldSubject, path, names=None):
    plan = Plan(acquisitions=[each for each in wheels.WIDEFIELD_IMAGES if not names or each.name in names])
    cubes = [subject.images[each.name] for each in plan.acquisitions]
    writer = _create(path, "scan", [cube.image for cube in cubes], plan=plan, rig={"name": "simulated"})
    for cube in cubes:
        writer.add(cube.frame(0))
        dark, white = cube.dark(0), cube.white(0)
        references = {"dark": [(dark.offset, 1), (dark.rate, 1)]}
        references |= {"white": [(white.pixels, white.header.exposure_ms)]} if white else {}
        for kind, frames in references.items():
            image = ImageDescription(name=kind, shape=(len(frames), *cube.image.shape[1:]), dtype="float32")
            writer.reference_path(cube.image.name, kind).parent.mkdir(parents=True, exist_ok=True)
            reference = _create(writer.reference_path(cube.image.name, kind), kind, [image])
            for index, (pixels, ms) in enumerate(frames):
                header = FrameHeader(number=0, acquisition=kind, index=index, exposure_ms=ms)
                reference.add(Frame(header, np.float32(pixels)))
    writer.end(FinishStatus(state="complete"))
    return path


def annotate(path, *regions):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(np.array(each.outline) + 0.5).tolist()]},
            "properties": {"name": "reference" if each.normal else each.name},
        }
        for each in regions
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def _create(path, kind, images, **rest):
    description = ScanDescription(id=path.name, kind=kind, started=datetime.now(UTC), images=images, **rest)
    return ScanWriter.create(path, description)
