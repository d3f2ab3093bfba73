"""What people add to a scan after it is taken."""

from typing import Annotated

from pydantic import Field, StringConstraints

from ..base import FrozenModel

Text = Annotated[str, StringConstraints(max_length=2000)]
Word = Annotated[str, StringConstraints(min_length=1, max_length=200)]


class ScanNotes(FrozenModel):
    notes: tuple[Text, ...] = Field(default=(), max_length=100)
    fields: dict[Word, Text] = Field(default_factory=dict, max_length=100)
    subject: Word | None = None
    """The corrected name, which takes the place of the one that it was taken under."""
    earlier_subjects: tuple[str, ...] = ()
