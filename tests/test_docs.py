"""The manual's code runs, its commands and flags exist, and its links lead somewhere."""

import json
import os
import re
import runpy
import subprocess
import sysconfig
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import tifffile
import typer

from bandloom.cli.main import build
from tests.rigs import command_line
from tests.shell import ONE_WORKER, run_shell

ROOT = Path(__file__).parents[1]
FIRST = ROOT / "docs/first-scan.md"
PAGES = [FIRST, *sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")} - {FIRST})]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SMALLER = {"348x260": "96x72", "(260, 348)": "(72, 96)", "(200, 200)": "(32, 32)", "450:900:10": "450:900:30"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def smaller(code):
    for full, small in SMALLER.items():
        code = code.replace(full, small)
    return code


@cache
def flags():
    return {
        name: {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
        for name, command in typer.main.get_command(build([])).commands.items()
    }


def unknown_words(text):
    code = [block for language, block in BLOCK.findall(text) if language != "python"]
    code += [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", BLOCK.sub("", text))]
    unknown = []
    for name, rest in re.findall(r"(?<![\w./-])(?<!import )bandloom ([a-z][\w-]*)([^#\n]*)", "\n".join(code)):
        used = re.findall(r"(?<!\S)--[\w-]+", rest)
        unknown += [flag for flag in used if flag not in flags()[name]] if name in flags() else [name]
    return unknown


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.skipif(os.name != "posix", reason="the manual's commands are for a POSIX shell")
@pytest.mark.timeout(600)
def test_every_block_runs_where_the_first_scan_left_off(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in ONE_WORKER.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:
        for page in PAGES:
            names = {}
            for language, code in BLOCK.findall(read(page)):
                code = smaller(code)
                if language == "sh":
                    run_shell(["-c", code], tmp_path, stack)
                elif language == "python":
                    exec(compile(code, f"a block of {page.name}", "exec"), names)

        # The daemon is still there, which spares the Python client's example one of its own.
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["scan.py", "480,510"])
        runpy.run_path(str(ROOT / "examples/clients/scan.py"))
        printed = json.loads(capsys.readouterr().out)
        assert list(printed["mean_counts"]) == ["480.0", "510.0"]
        assert all(0 < value < 1 for value in printed["reflectance"])

    assert (tifffile.imread("mouse-3-map.tif") == tifffile.imread("mouse-3.tif")).mean() > 0.8
    assert (tifffile.imread("mouse-1.tif") != tifffile.imread("mouse-2.tif")).any()
    assert json.loads(Path("report/summary.json").read_text())["auc"] > 0.8


@pytest.mark.skipif(os.name != "nt", reason="needs the Command Prompt")
@pytest.mark.timeout(600)
def test_the_first_scan_runs_in_the_command_prompt(tmp_path):
    blocks = []
    for language, code in BLOCK.findall(read(FIRST)):
        if language == "bat":
            blocks.pop()
        blocks.append(smaller(code).replace("%n", "%%n"))
    serve, *lines = "".join(blocks).splitlines()
    (tmp_path / "first.bat").write_text("".join(f"{line}\nif errorlevel 1 exit 1\n" for line in lines))
    environment = {**os.environ, **ONE_WORKER}
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with subprocess.Popen(command_line(*serve.removeprefix("start bandloom ").split())) as daemon:
        try:
            subprocess.run(["cmd", "/c", "first.bat"], cwd=tmp_path, env=environment, check=True)
        finally:
            daemon.kill()
    assert json.loads((tmp_path / "report/summary.json").read_bytes())["auc"] > 0.8
    assert json.loads((tmp_path / "outlines.geojson").read_bytes())["features"]
    assert (tmp_path / "mouse-5.hdr").is_file()


@each_page
def test_commands_and_flags_exist(page):
    assert not unknown_words(read(page))
    assert all(language for language, _ in BLOCK.findall(read(page))), "a block with no language is never run"


def test_a_wrong_command_or_flag_would_be_noticed():
    assert unknown_words("```text\nbandloom scna\n```\n`bandloom scan --out a --fast`") == ["scna", "--fast"]


def test_the_page_of_commands_is_up_to_date():
    made = runpy.run_path(str(ROOT / "docs/make_commands.py"))["reference_page"]()
    assert read(ROOT / "docs/commands.md") == made, "run: python docs/make_commands.py"


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", read(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
