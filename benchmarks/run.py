"""Runs Bandloom beside its peers: `python benchmarks/run.py [NAME...] [--json]`. Needs the `bench` extra."""

import argparse
import importlib
import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.table import Table

# Each module has `measure() -> list[Row]`.
BENCHMARKS = {
    "scan-fixed": "benchmarks.scans.fixed",
    "scan-auto": "benchmarks.scans.auto",
    "scan-pushbroom": "benchmarks.scans.pushbroom",
    "start-to-map": "benchmarks.scans.start_to_map",
    "adaptive": "benchmarks.scans.adaptive",
    "interfaces": "benchmarks.interfaces",
    "kills": "benchmarks.drills.kills",
    "fixed-bands": "benchmarks.drills.fixed_bands",
    "endings": "benchmarks.drills.endings",
    "settling": "benchmarks.drills.settling",
    "subscribers": "benchmarks.drills.subscribers",
    "false-alarms": "benchmarks.drills.false_alarms",
    "endurance": "benchmarks.drills.endurance",
    "large-cube": "benchmarks.large_cube",
    "register": "benchmarks.register",
    "register-deforming": "benchmarks.register_deforming",
    "stages": "benchmarks.stages",
    "last-band-to-map": "benchmarks.last_band",
    "intrinsics": "benchmarks.intrinsics",
    "contour": "benchmarks.contour",
    "mrmr": "benchmarks.mrmr",
    "screen": "benchmarks.screen",
    "screen-tasks": "benchmarks.screen_tasks",
    "physiology": "benchmarks.physiology",
    "ica": "benchmarks.ica",
    "sffs": "benchmarks.sffs",
    "train": "benchmarks.train",
    "analyses": "benchmarks.analyses",
    "accuracy": "benchmarks.accuracy",
    "light": "benchmarks.light",
    "validation": "benchmarks.validation",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default all"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark '{name}' (known: {', '.join(BENCHMARKS)})")

    rows = []
    with redirect_stdout(sys.stderr):
        for name in arguments.names or BENCHMARKS:
            print(f"Measuring {name}...")
            rows += importlib.import_module(BENCHMARKS[name]).measure()
    if arguments.json:
        print(json.dumps({"rows": [{**asdict(row), "ratio": row.ratio} for row in rows]}))
        return
    table = Table("Name", "Ours", "Peer", "Unit", "Ratio", "Target", "Met", "Note")
    for row in rows:
        met = "" if row.target is None else "yes" if row.ratio >= row.target else "[red]no"
        figures = (f"{row.ours:.4g}", f"{row.peer:.4g}", row.unit, f"{row.ratio:.3g}x")
        table.add_row(row.name, *figures, f"{row.target:.3g}x" if row.target else "", met, escape(row.note))
    Console().print(table)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    main()
