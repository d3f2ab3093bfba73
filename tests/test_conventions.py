"""Rules of the whole source that the linters cannot state."""

import ast
import re
from pathlib import Path

import pytest
import typer

from bandloom.cli.main import build
from bandloom.cli.output import as_flags

ROOT = Path(__file__).parents[1]
FOLDERS = [
    path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name not in ("tests", "benchmarks")
]


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        (
            r"_pyobj\(|allow_pickle=True|import multiprocessing|from multiprocessing",
            "it unpickles what it gets",
        ),
        (r"ipc://|zmq\.asyncio|add_reader\(|add_signal_handler\(|os\.fork|preexec_fn", "Windows lacks it"),
    ],
)
def test_the_source_never_uses(pattern, why):
    sources = [path for folder in FOLDERS for path in folder.rglob("*.py")]
    assert len(sources) > 100
    assert not [path for path in sources if re.search(pattern, path.read_text(encoding="utf-8"))], why


def library_sentences():
    """Each text of several words outside the command line and pytest's, less the whole commands in it."""
    for path in (path for folder in FOLDERS if folder.name != "cli" for path in folder.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value
            if is_text and node not in docstrings and path != ROOT / "hil/plugin.py":
                yield f"{path.relative_to(ROOT)}:{node.lineno}", re.sub("`bandloom [^`]*`", "", node.value)


def test_messages_name_arguments_which_the_command_line_has_as_flags():
    commands = typer.main.get_command(build([])).commands.values()
    flags = {flag for command in commands for each in command.params for flag in each.opts}
    flag = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
    sentences = list(library_sentences())
    assert not [place for place, text in sentences if flags & {*flag.findall(text)}], "write `name=`"
    named = {each for _, text in sentences if "`" in text for each in flag.findall(as_flags(text))}
    assert "--wavelengths" in named
    assert not named - flags


def test_the_command_line_turns_arguments_into_flags():
    message = (
        "Give `bands_budget=`, `axes='yxb'`, `same_subject=True` or `classes={1: 'a', 2: 'b'}`, not x=1."
    )
    assert (
        as_flags(message) == "Give --bands-budget, --axes yxb, --same-subject or --classes 1=a,2=b, not x=1."
    )
