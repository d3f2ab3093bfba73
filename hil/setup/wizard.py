"""Writes a commented rig file from what it finds, and asks for the rest."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import tomlkit

from ...daemon.supervisor.service import lock_home
from ...drivers.micromanager import installation
from ...drivers.micromanager.config import read_configuration
from ...drivers.serial.discovery import survey, system_ports
from ...protocols.errors import InputError
from ...protocols.home import Home
from ...protocols.plan import expand_bands
from ...protocols.rig import CAUTIOUS_LAMP_TIMES, Rig
from ...store.files import check_free, new_path
from . import inventory
from .inventory import Part, Role

Ask = Callable[[str, str], str]
Answer = TypeVar("Answer")
NONE, UNKNOWN = "none", "unknown"
DARK_STATE = re.compile(r"(?i)closed?|off|dark|blocked|none")


class WrittenRig(NamedTuple):
    path: Path
    notes: list[str]
    """What was chosen, and what is left to do."""


def init_rig(
    out: str | Path,
    config: str | Path | None = None,
    ports: Sequence[str] | None = None,
    ask: Ask | None = None,
    tell: Callable[[str], None] = lambda text: None,
) -> WrittenRig:
    """Writes a rig file, as `bandloom init` does. Nothing is moved or lit.

    Args:
        out: The TOML file, which must not exist yet.
        config: A Micro-Manager `.cfg` to take devices from.
        ports: Serial ports to ask what is on them. Left out, all of them unless there is a `config`.
        ask: Answers a question, given a suggestion. Left out, every suggestion is taken.
        tell: Is given lists to choose from, and why an answer was refused.
    """
    out = Path(out)
    if out.suffix.lower() == ".json":
        raise InputError(f"{out} cannot hold comments: name a .toml file.")
    check_free(out)
    known = read_configuration(config) if config else None
    parts = inventory.in_configuration(known) if known else inventory.cameras_of_adapters()
    if asked := ports or ([] if config else system_ports()):
        tell(f"Asking what is on {', '.join(asked)}.")
        with lock_home(Home.find()):
            parts += inventory.on_ports(survey(asked))
    where, folder = config and Path(config).expanduser().absolute(), out.absolute().parent
    where = where and (where.relative_to(folder) if where.is_relative_to(folder) else where).as_posix()
    draft = _Draft(parts, where or None, ask, tell)
    text = draft.write(out.stem, set(known.pixel_sizes_um.values()) if known else set())
    Rig.parse(tomlkit.parse(text).unwrap(), "The rig that was found")
    with new_path(out) as file:
        file.write_text(text, encoding="utf-8")
    problem = installation.installation_problem()
    return WrittenRig(out, [*draft.notes, *([f"Still to do: {problem}."] if problem else [])])


class _Draft:
    def __init__(
        self, parts: list[Part], config: str | None, ask: Ask | None, tell: Callable[[str], None]
    ) -> None:
        self.notes: list[str] = []
        self._parts, self._config, self._ask, self._tell = parts, config, ask, tell
        self._used: list[Part] = []
        self._lines: list[str] = []

    def write(self, name: str, pixel_sizes_um: set[float]) -> str:
        camera = self._camera()
        selector = self._selector()
        bands = self._bands(selector) if selector and selector.role == "wheel" else {}
        shutter = self._shutter(selector)
        dark = next(filter(DARK_STATE.fullmatch, selector.states), None) if selector else None
        leds = selector if selector and dark and not shutter else None
        self._comment("Made by `bandloom init`. `bandloom check` proves it, and adds what it measures.")
        self._field("name", name)
        self._field("white_reflectance", 0.99, "of your white target, from its certificate")
        self._write_camera(camera, pixel_sizes_um, "selector" if selector and not leds else None)
        if shutter:
            self._write_device(
                "controllers.shutter", shutter, "It is closed between scans, and after a crash."
            )
        if leds:
            self._write_leds(leds, bands, dark)
        else:
            if selector and bands:
                self._write_wheel(selector, bands, shutter)
            elif selector:
                self._write_device("filters.selector", selector, "It selects the bands.")
            self._write_lamp(shutter, is_led=bool(selector and shutter and selector.title in shutter.drives))
        self._table("[plan.acquisitions]", "What `bandloom scan` takes when it is given no plan.")
        self._field("name", "reflectance")
        if selector and not bands:
            told = re.search(r"(\d+)-(\d+) nm", selector.title)
            usual = (
                f"{told[1]}:{int(told[2]) - (int(told[2]) - int(told[1])) % 10}:10" if told else "450:700:10"
            )
            question = "Which bands does a scan take, as FIRST:LAST:STEP in nm?"
            self._field("bands", self._answer(question, usual, lambda text: expand_bands(text) and text))
        self._lines.append("# exposure_ms = 20  # left out, each band is exposed automatically")
        if unused := [
            part.title for part in self._parts if part not in self._used and "adapter" not in part.fields
        ]:
            self._lines.append("")
            self._comment("Found, and left alone (docs/own-rig.md shows how to add one):")
            for title in unused:
                self._comment(f"  {title}")
        return "\n".join(self._lines) + "\n"

    def _of(self, role: Role) -> list[Part]:
        return [part for part in self._parts if part.role == role]

    def _camera(self) -> Part:
        cameras = self._of("camera")
        if not cameras:
            cause = installation.installation_problem() or "add one in Micro-Manager, and give its `config=`"
            raise InputError(f"There is no camera{f' in {self._config}' if self._config else ''}: {cause}.")
        if not (self._config or self._ask or len(cameras) == 1):
            raise InputError("Only you know which adapter drives the camera: give `config=`, or drop `yes=`.")
        likely = [part for part in cameras if part.is_chosen] or cameras
        return self._choose("camera", likely, cameras) or likely[0]

    def _selector(self) -> Part | None:
        wheels = self._of("wheel")
        labelled = sorted((part for part in wheels if len(part.bands) > 1), key=lambda part: -len(part.bands))
        # A group often repeats its wheel's labels.
        likely = [*(part for part in labelled if "device" in part.fields)] or labelled
        return self._choose("band selector", [*self._of("filter"), *likely], [*self._of("filter"), *wheels])

    def _shutter(self, selector: Part | None) -> Part | None:
        shutters = self._of("shutter")
        gates = [part for part in shutters if selector and selector.title in part.drives]
        return self._choose(
            "shutter", gates or [each for each in shutters if each.is_chosen] or shutters, shutters
        )

    def _choose(self, what: str, likely: list[Part], possible: list[Part]) -> Part | None:
        """Asks unless exactly one is likely. A likely one is always taken over none."""
        chosen = likely[0] if likely else None
        if possible and len(likely) != 1:
            by_number = {str(number): part for number, part in enumerate(possible, 1)}
            if self._ask:
                self._tell("\n".join(f"{number:>3}  {part.title}" for number, part in by_number.items()))
            usual = str(possible.index(chosen) + 1) if chosen else NONE

            def read(text: str) -> Part | None:
                if text not in by_number and (text != NONE or what == "camera"):
                    raise ValueError(f"give a number from 1 to {len(possible)}")
                return by_number.get(text)

            chosen = self._answer(f"Which is the {what}?", usual, read)
        self._used += [chosen] if chosen else []
        self.notes.append(f"{what.capitalize()}: {chosen.title if chosen else NONE}")
        return chosen

    def _bands(self, wheel: Part) -> dict[str, dict[str, float]]:
        """Gives a wheel's bands, asking if need be: by state or, on a serial wheel, by position number."""

        def read(text: str) -> dict[str, dict[str, float]]:
            told = [each.strip() for each in text.split(",")]
            states = wheel.states or [str(number) for number in range(len(told))]
            bands = {
                state: inventory.band_in(each)
                for state, each in zip(states, told, strict=False)
                if each != "-"
            }
            centres = {band["centre_nm"] for band in bands.values() if band}
            if len(told) > len(states) or not bands or len(centres) != len(bands):
                raise ValueError(
                    f"give up to {len(states)} different wavelengths, such as 450, 500/10, -, 600"
                )
            return {state: band for state, band in bands.items() if band}

        bands = wheel.bands
        if len(bands) < 2:
            order = ", ".join(wheel.states) or "position 0, 1, 2..."
            bands = self._answer(f"Which wavelength in nm, or - for none, is at {order}?", "-", read)
        if any("width_nm" not in band for band in bands.values()) and (
            width := self._number("How wide is each band, as FWHM in nm?")
        ):
            bands = {
                state: {**band, "width_nm": band.get("width_nm", width)} for state, band in bands.items()
            }
        self.notes.append(f"Bands: {', '.join(map(_band_name, bands.values()))}")
        return bands

    def _number(self, question: str) -> float | None:
        def read(text: str) -> float | None:
            number = None if text == UNKNOWN else float(text.replace(",", "."))
            if number is not None and not 0 < number < math.inf:
                raise ValueError("give a number above 0")
            return number

        return self._answer(question, UNKNOWN, read)

    def _answer(self, question: str, suggestion: str, read: Callable[[str], Answer]) -> Answer:
        while True:
            try:
                return read(self._ask(question, suggestion).strip() if self._ask else suggestion)
            except ValueError as refusal:
                if not self._ask:
                    raise InputError(f"It needs an answer, so drop `yes=`: {question}") from None
                self._tell(f"That cannot be used: {refusal}.")

    def _write_camera(self, camera: Part, pixel_sizes_um: set[float], selector: str | None) -> None:
        self._table("cameras.camera", "`bandloom properties` lists what it can be set to.")
        for key, value in self._source(camera).items():
            self._field(key, value)
        if selector:
            self._field("filter", selector, "what selects its bands")
        question = "How large is one pixel on the subject, in um?"
        size = pixel_sizes_um.pop() if len(pixel_sizes_um) == 1 else self._number(question)
        self._field("pixel_size_um", size or 25.0, "on the subject; without it, nothing is in mm", bool(size))
        self._field("properties", {"PixelType": "16bit"}, "set on connecting, and read back", False)

    def _write_wheel(self, wheel: Part, bands: dict[str, dict[str, float]], shutter: Part | None) -> None:
        fields, names = dict(wheel.fields), {state: _band_name(band) for state, band in bands.items()}
        letter = fields.pop("wheel", None)
        shares = bool(shutter and shutter.fields == fields)
        if wheel.states:
            fields["states"], positions = list(bands), list(names.values())
        else:
            positions = [names.get(str(at), f"unused-{at}") for at in range(max(map(int, bands)) + 1)]
        if not shares:
            self._write_device("controllers.wheel", Part("wheel", "", fields), "It turns the wheel below.")
        self._table("wheels.selector", "")
        self._field("controller", "shutter" if shares else "wheel")
        if letter:
            self._field("wheel", letter)
        self._field("positions", positions, "one for each of `states`" if wheel.states else "from position 0")
        self._table("wheels.selector.bands", "Check these against the filters. width_nm is the FWHM.")
        for state, band in bands.items():
            self._field(names[state], band)

    def _write_leds(self, array: Part, bands: dict[str, dict[str, float]], dark: str | None) -> None:
        fields = array.fields | {"closed": dark}
        self._write_device("controllers.leds", Part("shutter", "", fields), "Each other state is a shutter.")
        for state, band in bands.items():
            self._table(f"lamps.{tomlkit.key(_band_name(band)).as_string()}", "")
            for key, value in {"kind": "led", "controller": "leds", "shutter": state, "band": band}.items():
                self._field(key, value)

    def _write_lamp(self, shutter: Part | None, is_led: bool) -> None:
        def read(text: str) -> str:
            if text not in CAUTIOUS_LAMP_TIMES:
                raise ValueError("give xenon, halogen or led")
            return text

        supply = next(iter(self._of("lamp")), None)
        self._used += [supply] if supply else []
        self._table(
            "lamps.lamp", "" if supply else "Switched by hand: `bandloom device lamp on` says that it is."
        )
        for key, value in supply.fields.items() if supply else ():
            self._field(key, value)
        kind = "led" if is_led else "xenon"
        kind = kind if supply or is_led else self._answer("Is the lamp xenon, halogen or led?", kind, read)
        self._field("kind", kind, "xenon, halogen or led: it decides the warm-up time")
        if shutter:
            self._field("controller", "shutter")
        self._field("irradiance_mw_cm2", 20, "on the subject; without it, no dose is counted", False)

    def _write_device(self, table: str, part: Part, comment: str) -> None:
        self._table(table, comment)
        fields = part.fields if part.is_serial else {"driver": "micromanager", "options": self._source(part)}
        for key, value in fields.items():
            self._field(key, value)

    def _source(self, part: Part) -> dict[str, Any]:
        return {"config": self._config, **part.fields} if self._config else part.fields

    def _table(self, name: str, comment: str) -> None:
        self._lines.append("")
        if comment:
            self._comment(comment)
        self._lines.append(f"[{name}]")

    def _field(self, key: str, value: Any, comment: str = "", is_known: bool = True) -> None:
        line = f"{'' if is_known else '# '}{tomlkit.key(key).as_string()} = {_toml(value)}"
        self._lines.append(f"{line}  # {comment}" if comment else line)

    def _comment(self, text: str) -> None:
        self._lines.append(f"# {''.join(filter(str.isprintable, text))}")


def _band_name(band: dict[str, float]) -> str:
    return f"{band['centre_nm']:g}nm"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}"
    return tomlkit.item(int(value) if isinstance(value, float) and value.is_integer() else value).as_string()
