"""The command line, as scripts use it."""

import os
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from PIL import Image

from tests.endings import WINDOWS, end
from tests.rigs import bandloom, command_line, until
from tests.shared_data import shared
from tests.support.served import OWN_TERMINAL


def test_a_daemon_is_served_driven_and_stopped(private_home, tmp_path):
    assert "bandloom serve" in bandloom("status", status=1)
    arguments = command_line("serve", "--sim", "lctf", "--size", "96x72", "--json")
    with psutil.Popen(arguments, stdout=subprocess.PIPE, **OWN_TERMINAL) as server:
        try:
            assert b'"idle"' in server.stdout.readline()
            assert bandloom("status")["url"].startswith("http://127.0.0.1:")
            family = psutil.Process(server.pid).children(recursive=True)
            # Wine takes minutes to list connections, and stalls all its processes meanwhile.
            if "WINEPREFIX" not in os.environ:
                listening = [each for process in (server, *family) for each in process.net_connections()]
                assert {each.laddr.ip for each in listening} == {"127.0.0.1"}

            assert Path(bandloom("reference", "white", "--bands", "501,503")["reference"]).is_dir()
            scan = bandloom(
                "scan", "--bands", "501,503", "--subject", "<b>мышь 1</b>", "--out", "a.zarr", cwd=tmp_path
            )
            assert (scan["state"], scan["frames_stored"], scan["quality"]["verdict"]) == (
                "complete",
                2,
                "good",
            )
            facts = bandloom("info", scan["scan"], "--pixel", "5,3")
            assert (facts["shape"], facts["wavelengths_nm"], facts["complete"]) == (
                [2, 72, 96],
                [501, 503],
                True,
            )
            assert facts["spectrum"] == zarr.open_array(facts["array"])[:, 3, 5].tolist()
            assert facts["subject"] == "<b>мышь 1</b>"
            assert "мышь" in subprocess.check_output(command_line("info", scan["scan"]), encoding="utf-8")

            (tmp_path / "plan.toml").write_text('[[acquisitions]]\nbands = "500"\nexposure = 5\n')
            assert "'exposure'" in bandloom("scan", tmp_path / "plan.toml", status=2)

            with subprocess.Popen(command_line("scan", "--json"), stdout=subprocess.PIPE) as long_scan:
                until(lambda: bandloom("status")["state"] == "scanning")
                assert bandloom("abort")["light"] == "closed"
                assert b'"aborted"' in long_scan.stdout.read() and long_scan.wait() == 1
        finally:
            if WINDOWS:
                end(server, "ctrl-break")
            else:
                server.terminate()
        assert server.wait() == 0
    assert not psutil.wait_procs(family, timeout=10)[1]
    bandloom("status", status=1)


def test_the_cave_cube_is_scanned_moving_and_registered_back_to_where_it_lies(tmp_path):
    cube = np.stack([Image.open(path) for path in sorted(shared("cave-chart-and-stuffed-toy").glob("*.png"))])
    cube.astype("<u2").tofile(tmp_path / "cave.img")
    (tmp_path / "cave.hdr").write_text(
        "ENVI\nsamples = 512\nlines = 512\nbands = 31\ndata type = 12\ninterleave = bsq\nbyte order = 0\n"
        f"wavelength units = nm\nwavelength = {{{', '.join(map(str, range(400, 701, 10)))}}}\n"
    )
    scene = ("--sim", "lctf", "--scene", tmp_path / "cave.hdr", "--time-scale", 0)
    scan = bandloom("scan", *scene, "--bands", "450:700:10")
    assert scan["quality"]["motion_px"] > 1
    result = bandloom("register", scan["scan"], "--out", tmp_path / "still.zarr")
    assert result["reference_band"] == 0 and np.shape(result["transforms"]) == (26, 2, 3)
    last = zarr.open_array(bandloom("info", tmp_path / "still.zarr")["array"])[-2]
    seen = np.isfinite(last)
    assert seen.mean() > 0.9
    assert np.corrcoef(last[seen], cube[-2][seen])[0, 1] > 0.99


def test_the_demo_ends_with_a_picture_and_figures(tmp_path):
    result = bandloom("demo", "--out", tmp_path / "demo")
    assert min(result["sensitivity"], result["specificity"]) >= 0.95
    assert Image.open(result["report"]).width > 800
    assert bandloom("info", result["scan"])["complete"] and Path(result["model"]).is_file()
    assert Image.open(Path(result["physiology"]) / "overview.png").width > 800
    assert "left as it is" in bandloom("demo", "--out", tmp_path / "demo", status=2)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("scan", "--sim", "prism"), "lctf"),
        (("scan", "--seed", "1"), "--sim"),
        (("scan", "--bands", "450-900"), "FIRST:LAST:STEP"),
        (("serve", "absent.toml"), "absent.toml"),
        (("info", "absent.hdr"), "absent.hdr"),
    ],
)
def test_bad_input_is_named(arguments, named):
    assert named in bandloom(*arguments, status=2)
