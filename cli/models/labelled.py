"""Labelled cubes on a command line: a STUDY, or `CUBE... --labels LABELS...`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ...protocols.errors import InputError
from ..options import CubeOptions

if TYPE_CHECKING:
    from ...store.tables.study import Study

Cubes = Annotated[list[Path], typer.Argument(metavar="CUBE...", help="Scans or other cubes; or one STUDY.")]
LabelFiles = Annotated[
    list[Path] | None, typer.Option(help="An image or annotation for each cube, in order.")
]
Background = Annotated[str | None, typer.Option(help="The unmarked pixels' class: name or number.")]
Classes = Annotated[str | None, typer.Option(help="Names for label values: 1=normal,2=tumour.")]


class ListingLabels(TyperCommand):
    """A command whose `--labels` takes several files.

    The parser gives an option one value, and would take the rest of `--labels a b c` for cubes.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[0]
        cubes, labels = given.get("cubes"), given.get("labels")
        too_few = isinstance(cubes, tuple) and isinstance(labels, list) and len(labels) < len(cubes)
        return super().parse_args(ctx, list(_each_flagged(args)) if too_few else args)


def open_study(
    cubes: list[Path],
    labels: list[Path] | None,
    background: str | None,
    classes: str | None,
    options: CubeOptions,
) -> "Study":
    """Opens a study, or makes one from cubes and their labels.

    Of loose cubes, those that were taken under one subject's name are one subject; others, one each.
    """
    from ...analysis.cubes import open_image
    from ...store.cubes import recorded_subject
    from ...store.labels import parse_classes
    from ...store.tables.study import Entry, Study, is_study, read_study

    names = parse_classes(classes) if classes else None
    settings: dict[str, Any] = {"background": background, "classes": names, "cube_options": options}
    if not labels and len(cubes) == 1 and is_study(cubes[0]):
        return read_study(cubes[0], **settings)
    if any(map(is_study, cubes)):
        raise InputError("A study names its own scans and labels: give it alone, without --labels.")
    if not labels or len(cubes) != len(labels):
        raise InputError(
            f"There are {len(cubes)} cubes and {len(labels or ())} label images: name the cubes first, "
            "then --labels with one image for each."
        )
    subjects = [recorded_subject(open_image(path, **options)) or str(path.resolve()) for path in cubes]
    entries = [
        Entry(subject, path, marks, origin=f"{path} with {marks}")
        for subject, path, marks in zip(subjects, cubes, labels, strict=True)
    ]
    return Study(entries, "the scans", **settings)


def _each_flagged(words: list[str]) -> Iterator[str]:
    listing, previous = False, ""
    for word in words:
        if word.startswith("--"):
            listing = word.partition("=")[0] == "--labels"
        elif listing and previous != "--labels":
            yield "--labels"
        yield word
        previous = word
