"""The results of a check: for people, for programs, and as JUnit XML."""

import json
import re
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args
from xml.etree import ElementTree

from ..mixing import ReadyRig, sections

Outcome = Literal["passed", "failed", "skipped"]


class SkipError(Exception):
    """The check could not be made, so the rig is not proven."""


class NotApplicableError(SkipError):
    """The check can never be made on this rig, whatever the operator does."""


class FailError(Exception):
    """The device does not do what a scan relies on."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise FailError(otherwise)


@dataclass
class CheckFinding:
    message: str
    figures: dict[str, float | bool] = field(default_factory=dict)
    settings: dict[str, float] = field(default_factory=dict)
    """What the device's table in the rig file should hold."""
    advice: list[str] = field(default_factory=list)
    unsafe: str | None = None
    """Why what was measured fails the check."""


@dataclass(frozen=True)
class CheckResult:
    device: str
    name: str
    outcome: Outcome
    message: str
    seconds: float = 0.0
    figures: dict[str, float | bool] = field(default_factory=dict)
    settings: dict[str, float] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)
    applies: bool = True


_MARKS = {"passed": "pass", "failed": "FAIL", "skipped": "skip"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Report:
    ready: ReadyRig
    results: list[CheckResult]

    @property
    def counts(self) -> dict[Outcome, int]:
        return {each: sum(result.outcome == each for result in self.results) for each in get_args(Outcome)}

    @property
    def proven(self) -> bool:
        """Whether some check applies to the rig, and all that do have passed."""
        return {result.outcome for result in self.results if result.applies} == {"passed"}

    def measured(self) -> dict[tuple[str, str], dict[str, float]]:
        """Fields of the user's rig file, by table and device. A mixed rig's simulated devices have none."""
        tables, real, by_device = {}, self.ready.real, self._by_device()
        for device, section in sections(self.ready.rig).items():
            fields = {
                key: value for each in by_device.get(device, ()) for key, value in each.settings.items()
            }
            if fields and (device in real or not real):
                tables[section, real.get(device, device)] = fields
        return tables

    def rig_lines(self) -> str:
        """What was measured, as TOML."""
        return "\n\n".join(
            f"[{section}.{json.dumps(name) if '.' in name else name}]"
            + "".join(f"\n{key} = {value:g}" for key, value in fields.items())
            for (section, name), fields in self.measured().items()
        )

    def as_dict(self) -> dict[str, Any]:
        real = self.ready.real
        return {
            "rig": self.ready.rig.name,
            **self.counts,
            "proven": self.proven,
            "checks": [asdict(each) | {"simulated": each.device not in real} for each in self.results],
            "rig_lines": self.rig_lines(),
        }

    def as_text(self) -> str:
        lines = [f"Rig '{self.ready.rig.name}'"]
        for device, results in self._by_device().items():
            lines += ["", self._title(device)]
            for result in results:
                head = f"  {_MARKS[result.outcome]}  {result.name:<16}"
                for text in (result.message, *(f"Note: {advice}" for advice in result.advice)):
                    lines.append(textwrap.fill(text, 110, initial_indent=head, subsequent_indent=" " * 24))
                    head = " " * 24
        if pasted := self.rig_lines():
            lines += ["", "Measured, for these tables of the rig file:", "", pasted]
        totals = ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items())
        if not self.proven:
            verdict = " The rig is NOT proven" + (
                "." if self.counts["failed"] else ": a skip proves nothing."
            )
        else:
            verdict = " Those that were skipped do not apply to this rig." * bool(self.counts["skipped"])
        return "\n".join([*lines, "", f"{totals}.{verdict}"])

    def as_junit(self) -> str:
        root = ElementTree.Element("testsuites", name=self.ready.rig.name)
        for device, results in self._by_device().items():
            counts = Report(self.ready, results).counts
            suite = ElementTree.SubElement(
                root,
                "testsuite",
                name=self._title(device),
                tests=str(len(results)),
                failures=str(counts["failed"]),
                errors="0",
                skipped=str(counts["skipped"]),
                time=f"{sum(result.seconds for result in results):.3f}",
            )
            for result in results:
                case = ElementTree.SubElement(
                    suite, "testcase", classname=device, name=result.name, time=str(result.seconds)
                )
                if tag := {"failed": "failure", "skipped": "skipped"}.get(result.outcome):
                    ElementTree.SubElement(case, tag, message=result.message)
                ElementTree.SubElement(case, "system-out").text = "\n".join([result.message, *result.advice])
        ElementTree.indent(root)
        return _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode")) + "\n"

    def _title(self, device: str) -> str:
        return device if device in self.ready.real else f"{device} (simulated)"

    def _by_device(self) -> dict[str, list[CheckResult]]:
        devices = dict.fromkeys(result.device for result in self.results)
        return {name: [result for result in self.results if result.device == name] for name in devices}
