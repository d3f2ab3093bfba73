"""Rig and plan files: TOML or JSON, as people type and save them."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..protocols.base import UserConfig
from ..protocols.errors import InputError
from ..protocols.plan import Plan
from ..protocols.rig import CameraSpec, DeviceSpec, Rig
from .files import check_free, new_path, read_text, write_durably

MAX_BYTES = 1 << 20
# No filter passes less: such a band is the tail of a number with a decimal comma.
SHORTEST_BAND_NM = 100
# With three digits after it, a comma could also group thousands.
DECIMAL_COMMA = r"[+-]?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))"
HINTS = {
    r"[\u2018-\u201e]": "Use straight quotation marks.",
    r'"[^"]*\\': "Write a path with forward slashes.",
    r"\d,\d": "Write numbers with a decimal point, and no thousands separator.",
    r"[=:]\s*(True|False|TRUE|FALSE)": "Write true and false in lower case.",
    r"=\s*[A-Za-z]|=\s*\d+:": "Put text in quotation marks.",
}

Settings = TypeVar("Settings", bound=UserConfig)


def read_plan(path: str | Path) -> Plan:
    plan = _read(Path(path), Plan)
    _check_bands(path, plan)
    return plan


def check_plan_path(path: Path) -> None:
    if path.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"A plan's name ends in .toml or .json, not {path.name}.")
    check_free(path)


def write_plan(plan: Plan, path: Path) -> None:
    import tomlkit

    check_plan_path(path)
    fields = plan.model_dump(mode="json", exclude_defaults=True)
    text = json.dumps(fields, indent=2) + "\n" if path.suffix.lower() == ".json" else tomlkit.dumps(fields)
    with new_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_rig(path: str | Path) -> Rig:
    """Reads a rig file. A Micro-Manager `config` is found relative to the rig file."""
    rig = _read(Path(path), Rig)
    _check_bands(path, rig.plan)
    folder = Path(path).absolute().parent
    return rig.replace(
        **{
            table: {name: _with_config_in(folder, spec) for name, spec in getattr(rig, table).items()}
            for table in ("cameras", "controllers", "filters", "lamps", "stages")
        }
    )


def update_rig(path: str | Path, fields: Mapping[tuple[str, str], Mapping[str, float]]) -> None:
    """Sets fields by table and device, and leaves the file's comments and layout as they are."""
    import tomlkit

    path = Path(path).resolve()
    text = _tidied(path)
    is_json = _is_json(path, text)
    data: Any = json.loads(text) if is_json else tomlkit.parse(_commas_quoted(text))
    for (table, name), values in fields.items():
        device = data[_spelt(table, data)][name]
        for key, value in values.items():
            device[_spelt(key, device)] = int(value) if float(value).is_integer() else float(value)
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n" if is_json else tomlkit.dumps(data)
    _parse(path, text, Rig)
    write_durably(path, text.encode())


def _with_config_in(folder: Path, spec: DeviceSpec) -> DeviceSpec:
    if isinstance(spec, CameraSpec):
        return spec.replace(config=spec.config and str(folder / Path(spec.config).expanduser()))
    if config := spec.driver.startswith(("micromanager", "analogue")) and spec.options.get("config"):
        return spec.replace(options=spec.options | {"config": str(folder / Path(str(config)).expanduser())})
    return spec


def _read(path: Path, model: type[Settings]) -> Settings:
    return _parse(path, _tidied(path), model)


def _tidied(path: Path) -> str:
    return re.sub(r"(?m)(^|[=:,]) *\xa0[\xa0 ]*|\xa0+(?= *=|$)", r"\1 ", read_text(path, MAX_BYTES))


def _is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() == ".json" or text.lstrip().startswith("{")


def _commas_quoted(text: str) -> str:
    return re.sub(rf"(?m)^([\w .-]+= *)({DECIMAL_COMMA})(?= *(#|$))", r'\1"\2"', text)


def _parse(path: Path, text: str, model: type[Settings]) -> Settings:
    schema = model.model_json_schema()
    try:
        if _is_json(path, text):
            data = json.loads(text, object_pairs_hook=_once_each)
        else:
            data = tomllib.loads(_commas_quoted(text))
        return model.parse(_with_tables(_as_meant(data, schema, schema.get("$defs", {})), path), str(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}.{_faulty_line(text, str(error))}") from None


def _with_tables(data: Any, path: Path) -> Any:
    """Puts in the place of a file's name the wavelengths that it lists, found beside the rig file."""
    if not isinstance(data, dict):
        return data
    if isinstance(name := data.get("wavelengths_nm"), str) and "stage" in data:
        from .formats.wavelengths import from_user

        if not (table := path.parent / Path(name).expanduser()).is_file():
            raise InputError(f"{path}: wavelengths_nm names the file {table}, which does not exist.")
        return data | {"wavelengths_nm": from_user(table)}
    return {key: _with_tables(value, path) for key, value in data.items()}


def _as_meant(data: Any, schema: dict[str, Any], definitions: dict[str, Any]) -> Any:
    """Spells fields and choices as the schema does, and mends decimal commas. Names stay as typed."""
    forms = [
        definitions[form["$ref"].rpartition("/")[2]] if "$ref" in form else form
        for form in schema.get("anyOf", [schema])
    ]
    merged = {key: value for form in forms for key, value in form.items()}
    if isinstance(data, dict):
        fields = merged.get("properties", {})
        others = next(iter(merged.get("patternProperties", {}).values()), merged.get("additionalProperties"))
        others = others if isinstance(others, dict) else {}
        data = _once_each((_spelt(key, fields), value) for key, value in data.items())
        return {key: _as_meant(value, fields.get(key, others), definitions) for key, value in data.items()}
    if isinstance(data, list):
        items = merged.get("items") or merged.get("prefixItems", [{}])[0]
        return [_as_meant(item, items, definitions) for item in data]
    if not isinstance(data, str):
        return data
    if re.search(r"[\b\t\n\f\r]", data) and re.match(r"[A-Za-z]:|\.", data):
        raise ValueError(
            f"in {data!r} a backslash became another character; write paths with forward slashes"
        )
    if re.fullmatch(DECIMAL_COMMA, data.strip()) and merged.get("type") != "array":
        kinds = {form.get("type") for form in forms}
        return data if "string" in kinds and "number" not in kinds else float(data.replace(",", "."))
    return _spelt(data, merged.get("enum", ()))


def _spelt(word: str, known: Iterable[Any]) -> str:
    def plain(text: Any) -> str:
        return re.sub(r"[\s_-]", "", str(text)).casefold()

    return next((each for each in known if plain(each) == plain(word)), word)


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"'{key}' is given twice")
        data[key] = value
    return data


def _faulty_line(text: str, error: str) -> str:
    number = re.search(r"line (\d+)", error)
    line = "".join(text.split("\n")[int(number[1]) - 1 : int(number[1])]).strip() if number else ""
    hint = next((f" {hint}" for pattern, hint in HINTS.items() if re.search(pattern, line[:200])), "")
    return f" That line is `{line[:100]}`.{hint}" if line else ""


def _check_bands(path: str | Path, plan: Plan | None) -> None:
    for acquisition in plan.acquisitions if plan else ():
        if (shortest := min(acquisition.bands or [SHORTEST_BAND_NM])) < SHORTEST_BAND_NM:
            raise InputError(
                f"{path}: '{acquisition.name}' has a band at {shortest:g} nm. Give bands in nm, with a "
                "decimal point: a comma separates them."
            )
