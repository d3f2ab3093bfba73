"""What every shared model has in common."""

import difflib
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from .errors import InputError

# Safe as a folder name and as a topic.
_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"
_NAME_RULE = (
    "cannot be a name: start with a letter or digit, and use only those, '-', '_' and '.', "
    "with no spaces or accents"
)
Name = Annotated[str, StringConstraints(pattern=_NAME_PATTERN, max_length=80)]


def unless_default(default: Any) -> Any:
    """Makes a field that JSON omits while it has this value."""
    return Field(default, exclude_if=lambda value: value == default)


class FrozenModel(BaseModel):
    """An immutable value that refuses unknown fields, so that a typo is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: Any, source: str) -> Self:
        """Validates what a user wrote; `source` says where, for the error."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # A list whose only item is faulty is also reported as too short, which misleads.
            causes = [problem for problem in error.errors() if problem["type"] != "too_short"]
            problems = "; ".join(_describe(problem) for problem in (causes or error.errors())[:5])
            raise InputError(f"{source}: {problems}.") from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return self.parse({**dict(self), **changes}, type(self).__name__.lower())


class UserConfig(FrozenModel):
    """A value that people write by hand: a mistyped field is answered with the likely one."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                likely = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                hint = f"did you mean '{likely[0]}'?" if likely else f"known: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown field '{key}' ({hint})")
        return data


def _describe(problem: Any) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_pattern_mismatch":
        is_name = problem["ctx"]["pattern"] == _NAME_PATTERN
        message = f"'{str(problem['input'])[:80]}' " + (
            _NAME_RULE if is_name else "is not of the expected form"
        )
    return f"{place}: {message}" if place else message
