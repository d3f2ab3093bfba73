"""Writes `docs/commands.md` from the table of commands: `python docs/make_commands.py`."""

import json
from pathlib import Path
from typing import Any

from bandloom.protocols.commands import COMMANDS
from bandloom.protocols.frames import Finding
from bandloom.protocols.rpc.schemas import schemas_of
from bandloom.protocols.rpc.status import Event

INTRODUCTION = """\
# Commands

Made from the table of commands by `python docs/make_commands.py`.
[Remote control](remote.md) says how to send them. A command marked *changes* is refused to read-only keys,
and is POST only over HTTP.
"""
# Described in the pages on plans and devices.
ELSEWHERE = {"Plan": "plans.md", "Rig": "plans.md"}


def reference_page() -> str:
    models = dict.fromkeys([*COMMANDS.values(), *(kind.result for kind in COMMANDS.values()), Event, Finding])
    schemas = schemas_of(models)
    mentioned = ["Event", "Finding"]
    sections = [INTRODUCTION]
    for name, kind in COMMANDS.items():
        marks = " *Changes.*" * kind.writes + " *ZeroMQ only.*" * kind.for_hosts
        result = _type({"$ref": kind.result.__name__}, mentioned)
        sections.append(f"### `{name}` command\n\n{kind.__doc__}{marks} Gives {result}.\n")
        sections.append(_table(schemas[kind.__name__], mentioned))
    sections.append("## Types\n")
    for name in mentioned:
        schema = schemas[name]
        sections += [f"### {name}\n", schema.get("description", "") and f"{schema['description']}\n"]
        sections.append(_table(schema, mentioned))
    return "\n".join(filter(None, sections))


def _table(schema: dict[str, Any], mentioned: list[str]) -> str:
    rows = [
        f"| `{name}` | {_type(field, mentioned)} | {_default(name, field, schema)} | "
        f"{' '.join(field.get('description', '').split())} |\n"
        for name, field in schema["properties"].items()
    ]
    return "".join(["| Field | Type | Default | Meaning |\n|---|---|---|---|\n", *rows]) if rows else ""


def _default(name: str, field: dict[str, Any], schema: dict[str, Any]) -> str:
    return "required" if name in schema.get("required", ()) else f"`{json.dumps(field.get('default', {}))}`"


def _type(field: dict[str, Any], mentioned: list[str]) -> str:
    if name := field.get("$ref", "").rpartition("/")[2]:
        if name == "JsonValue":
            return "any"
        if name not in mentioned and name not in ELSEWHERE:
            mentioned.append(name)
        return f"[{name}]({ELSEWHERE.get(name, '#' + name.lower())})"
    if "anyOf" in field:
        return " or ".join(_type(each, mentioned) for each in field["anyOf"])
    if "enum" in field:
        return ", ".join(f"`{each}`" for each in field["enum"])
    if "prefixItems" in field:
        return f"\\[{', '.join(_type(each, mentioned) for each in field['prefixItems'])}\\]"
    if "items" in field:
        return f"list of ({_type(field['items'], mentioned)})"
    if isinstance(field.get("additionalProperties"), dict):
        return f"object of ({_type(field['additionalProperties'], mentioned)})"
    return field.get("type", "any")


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference_page(), encoding="utf-8", newline="\n")
