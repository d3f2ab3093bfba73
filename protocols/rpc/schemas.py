"""JSON Schema for the manual and OpenAPI, with each field described by the docstring under it."""

import ast
import inspect
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import DEFAULT_REF_TEMPLATE, GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import ModelSchema

from ..base import FrozenModel


class _Described(GenerateJsonSchema):
    """pydantic's own `use_attribute_docstrings` reads the source at import, which slows every command."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for owner in reversed([each for each in schema["cls"].__mro__ if issubclass(each, FrozenModel)]):
            for name, text in _notes(owner).items():
                described["properties"].get(name, {})["description"] = text
        return described


def schemas_of(models: Iterable[type[BaseModel]], ref_template: str = DEFAULT_REF_TEMPLATE) -> dict[str, Any]:
    """Gives the models' JSON schemas by name, with those of the models that they hold."""
    wanted: list[Any] = [(model, "validation") for model in models]
    return models_json_schema(wanted, ref_template=ref_template, schema_generator=_Described)[1]["$defs"]


def _notes(model: type[FrozenModel]) -> dict[str, str]:
    if model.__pydantic_generic_metadata__["origin"]:
        return {}
    (definition,) = ast.parse(inspect.getsource(model)).body
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(note.value))
        for field, note in pairwise(ast.iter_child_nodes(definition))
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }
