"""Studies in which there is nothing to find, but much to learn by heart: each subject has its own look."""

from collections.abc import Iterator

import numpy as np

from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.store.tables.study import Entry, Study

BANDS, SIDE, BLOCK = 6, 12, 4
KINDS = ("noise", "shuffled regions", "shuffled subjects")


class StillCube:
    references = None

    def __init__(self, values: np.ndarray) -> None:
        self.name, self._values = "simulated noise", values.astype(np.float32)
        wavelengths = tuple(600.0 + 20 * band for band in range(len(values)))
        self.image = ImageDescription(
            name="cube", shape=values.shape, dtype="float32", wavelengths_nm=wavelengths, prepared=True
        )

    def frames(self) -> Iterator[Frame]:
        for index, pixels in enumerate(self._values):
            yield Frame(FrameHeader(number=index, acquisition="cube", index=index), pixels)

    def band(self, index: int) -> np.ndarray:
        return self._values[index]

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return self._values[:, y, x]


def null_study(kind: str, seed: int, subjects: int, repeats: int) -> Study:
    """`noise` has no classes at all. In the others two tissues differ, but the labels are dealt at random."""
    rng, blocks = np.random.default_rng((seed, KINDS.index(kind))), SIDE // BLOCK
    block = np.arange(blocks**2).reshape(blocks, blocks).repeat(BLOCK, 0).repeat(BLOCK, 1)
    absorption = 0.1 * np.sin(np.arange(BANDS))[:, None, None]
    # Low enough that a region is known again in a repeat, so that a leak would show.
    noise = 0.03 if kind == "shuffled subjects" else 0.005
    diagnoses, entries = rng.permutation(np.arange(subjects) % 2), []
    for subject in range(subjects):
        tissue, labels = (rng.permutation(np.arange(blocks**2) % 2)[block] for _ in range(2))
        if kind == "shuffled subjects":
            tissue, labels = (np.full(block.shape, each) for each in (subject % 2, diagnoses[subject]))
            look = rng.normal(0, 0.03, (BANDS, 1, 1))
        else:
            look = rng.normal(0, 0.03, (BANDS, blocks**2))[:, block]
        look = look + absorption * tissue * (kind != "noise")
        for repeat in range(repeats):
            cube = StillCube(0.4 * np.exp(look + rng.normal(0, noise, (BANDS, SIDE, SIDE))))
            entries.append(Entry(f"subject {subject}", cube, labels + 1, repeat=str(repeat)))
    return Study(entries)
