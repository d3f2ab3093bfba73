"""What people add to a scan after it is taken: notes, their own fields, and a corrected subject."""

import json
from collections.abc import Mapping
from pathlib import Path

from ...protocols.data.notes import ScanNotes
from ...protocols.errors import DamagedError, InputError
from ...protocols.scan import ScanDescription
from ..files import write_durably
from ..windows import patiently

NOTES = "_notes.json"


def read_notes(scan: str | Path) -> ScanNotes:
    """Reads the notes, fields and corrected subject of the `scan` at a path."""
    path = Path(scan) / NOTES
    try:
        return (
            ScanNotes.model_validate(json.loads(patiently(path.read_bytes))) if path.exists() else ScanNotes()
        )
    except ValueError as error:
        raise DamagedError(f"{path} is damaged: restore it from a copy.") from error


def with_corrected_subject(description: ScanDescription, scan: Path) -> ScanDescription:
    corrected = read_notes(scan).subject
    return description.model_copy(update={"subject": corrected}) if corrected else description


def annotate(
    scan: str | Path,
    note: str | None = None,
    fields: Mapping[str, object] | None = None,
    subject: str | None = None,
) -> ScanNotes:
    """Adds to a scan's notes, and leaves its frames and results as they are.

    Args:
        scan: Its path.
        note: Text to add to those that it has.
        fields: Your own, such as {"weight_g": 21.5}. An empty value removes one.
        subject: The right name of its subject. Earlier names are kept.
    """
    from filelock import FileLock

    from .layout import read_description

    path = Path(scan)
    read_description(path)
    if subject is not None and not subject.strip():
        raise InputError("A subject's name cannot be empty.")
    with FileLock(path / ".notes.lock"):
        notes, known_as = read_notes(path), read_description(path).subject
        given = {name.strip(): "" if value is None else str(value) for name, value in (fields or {}).items()}
        changed = dict(notes) | {
            "notes": (*notes.notes, note) if note else notes.notes,
            "fields": {name: value for name, value in (notes.fields | given).items() if value},
        }
        if subject and subject.strip() != known_as:
            changed |= {"subject": subject.strip(), "earlier_subjects": (*notes.earlier_subjects, known_as)}
        notes = ScanNotes.parse(changed, f"The notes of {path}")
        write_durably(path / NOTES, notes.model_dump_json().encode())
    return notes
