"""How far apart the same subject and another one lie, when a stored frame is exposed again. Simulated.

`python -m benchmarks.subjects FIRST_SUBJECT COUNT [CUBE.npy ...]`; a cube is bands, rows, columns.
"""

import sys
from collections import Counter
from itertools import permutations

import numpy as np

from bandloom.pipeline.registration.likeness import (
    correlation,
    likeness,
)
from tests.support.visits import cases


def main(first: str, count: str, *cubes: str) -> None:
    for name, visits in cases(range(int(first), int(first) + int(count)), list(cubes)):
        others = [(one[0], other[1]) for one, other in permutations(visits, 2)]
        row = name
        for label, pairs in (("same", visits), ("other", others)):
            found = [each for pair in pairs if (each := correlation(*pair)) is not None] or [np.nan]
            verdicts = dict(Counter(likeness(*pair) for pair in pairs))
            row += f" | {label} {min(found):.2f} to {max(found):.2f} {verdicts}"
        print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
