"""Finds a scan by its id or its path."""

import re
import secrets
import threading
from collections import OrderedDict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

from ...pipeline.registry import check_options
from ...protocols.commands import PlanChoice
from ...protocols.data.quality import Quality
from ...protocols.errors import DamagedError, DeniedError, InputError
from ...protocols.home import Home
from ...protocols.plan import Plan
from ...protocols.rig import Rig
from ...protocols.rpc.status import Job
from ...protocols.scan import Kind
from ...store.files import write_durably
from ...store.model import load_model
from ...store.scan import StoredScan, is_scan, results
from ...store.scan.layout import read_description
from ...store.scan.notes import with_corrected_subject
from .authenticator import Caller

ID = re.compile(r"\d{8}-\d{6}-\d{3}[0-9a-f]{5}")
ID_TIME = "%Y%m%d-%H%M%S-%f"
OPEN_SCANS = 8


def new_id(after: str = "") -> str:
    """Makes an id from the time alone. It sorts behind `after` even if the clock has gone back."""
    moment = datetime.now(UTC)
    with suppress(ValueError):
        last = datetime.strptime(after[:-5], ID_TIME).replace(tzinfo=UTC)
        moment = max(moment, last + timedelta(milliseconds=1))
    return moment.strftime(ID_TIME)[:-3] + secrets.token_hex(3)[:5]


class ScanCatalogue:
    def __init__(self, home: Home) -> None:
        self._home = home
        home.data.mkdir(parents=True, exist_ok=True)
        self._elsewhere = home.root / "scans-elsewhere"
        self._open: OrderedDict[Path, StoredScan] = OrderedDict()
        self._lock = threading.Lock()
        # For each queued scan, an empty file named TURN.ID, since its id says only when it was queued.
        self._turns = home.root / "queue-turns"
        folders = home.scans, self._elsewhere, self._turns, *home.references.glob("*")
        names = (path.name.partition(".")[0] for folder in folders for path in folder.glob("*"))
        self._last_id = max(filter(ID.fullmatch, names), default="")

    def new_id(self) -> str:
        """Makes an id that sorts behind every id of this home."""
        with self._lock:
            self._last_id = new_id(self._last_id)
            return self._last_id

    def note_turn(self, job_id: str) -> None:
        """Records that a queued scan starts now."""
        for earlier in self._turns.glob(f"*.{job_id}"):
            earlier.unlink()
        write_durably(self._turns / f"{self.new_id()}.{job_id}", b"")

    def place(self, job_id: str, kind: Kind, out: Path | None = None) -> Path:
        """Says where a new job goes. A folder outside the home is noted, so that its id still finds it."""
        if not ID.fullmatch(job_id):
            raise InputError(f"'{job_id}' is not the id of a scan that a daemon took.")
        if out is not None and out != self._usual_place(job_id, kind):
            write_durably(self._elsewhere / job_id, str(out).encode())
            return out
        (self._elsewhere / job_id).unlink(missing_ok=True)  # A copy may have been continued before.
        path = self._usual_place(job_id, kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def resolve(self, path: str, caller: Caller) -> Path:
        """Resolves a path from the data folder, which only the owner may leave."""
        if "\0" in path:
            raise InputError("A path cannot hold a null character.")
        data, named = self._home.data.resolve(), self._home.data / path
        # Windows would log in to another computer's share merely to resolve its name.
        may_look = caller.is_owner or named.drive in (data.drive, self._home.data.drive)
        resolved = named.resolve() if may_look else named
        inside = resolved.is_relative_to(data)
        if not caller.is_owner and not (inside and not any(map(is_scan, resolved.parents))):
            raise DeniedError(f"'{path}' is outside the daemon's data folder, or inside a scan.")
        return resolved

    def model(self, model: str, caller: Caller) -> Path:
        """Finds a model by the name under which it was loaded, or by its path."""
        by_name = "/" not in model and "\\" not in model
        path = self.resolve(f"models/{model}" if by_name else model, caller)
        if not path.is_file():
            raise InputError(f"There is no model {model}.")
        return path

    def plan(self, choice: PlanChoice, rig: Rig, caller: Caller) -> Plan:
        header = load_model(self.model(choice.model, caller)).header if choice.model else None
        plan = choice.plan_on(rig, header)
        check_options(rig, plan.stage_options, "The plan", plan.stages)
        return plan

    def scan_ids(self) -> list[str]:
        """Lists the scans, the last to have started first."""
        at_home = (path.name.removesuffix(".ome.zarr") for path in self._home.scans.glob("*.ome.zarr"))
        elsewhere = (path.name for path in self._elsewhere.glob("[!.]*") if self._may_exist(path.name))
        turns = {path.suffix[1:]: path.stem for path in sorted(self._turns.glob("[!.]*"))}
        ids = filter(ID.fullmatch, {*at_home, *elsewhere})
        return sorted(ids, key=lambda each: turns.get(each, each), reverse=True)

    def open(self, scan: str, caller: Caller) -> StoredScan:
        path = self._by_id(scan) if ID.fullmatch(scan) else self.resolve(scan, caller)
        with self._lock:
            stored = self._open.pop(path, None)
            # A folder may have been deleted, and its name used again.
            if stored is None or scan != stored.description.id != read_description(path).id:
                stored = StoredScan(path)
            stored.journal.refresh()
            stored.description = with_corrected_subject(stored.description, path)
            self._open[path] = stored
            if len(self._open) > OPEN_SCANS:
                self._open.popitem(last=False)
        if ID.fullmatch(scan) and stored.description.id != scan:
            raise InputError(f"Scan {scan} is no longer at {path}.")
        return stored

    def _may_exist(self, job_id: str) -> bool:
        """Says whether an id may name a stored scan.

        One whose note is damaged keeps its place, lest `retake` take an older scan for the latest.
        """
        try:
            return bool(ID.fullmatch(job_id)) and is_scan(self._by_id(job_id))
        except DamagedError:
            return True

    def _by_id(self, job_id: str) -> Path:
        if (note := self._elsewhere / job_id).is_file():
            with suppress(OSError, ValueError):
                if "\0" not in (text := note.read_text(encoding="utf-8")) and Path(text).is_absolute():
                    return Path(text)
            raise DamagedError(f"{note} is damaged: write the whole path of that scan into it, or delete it.")
        for kind in get_args(Kind):
            if (path := self._usual_place(job_id, kind)).is_dir():
                return path
        raise InputError(f"There is no scan {job_id}.")

    def _usual_place(self, job_id: str, kind: Kind) -> Path:
        return (self._home.scans if kind == "scan" else self._home.references / kind) / f"{job_id}.ome.zarr"


def stored_job(scan: StoredScan) -> Job:
    """Makes the job of a scan that is not running."""
    description, ending = scan.description, scan.journal.ending
    quality = Quality.among(results.load_findings(scan.path))
    state = ending.state if ending else "failed"
    reason = ending.reason if ending else "The scan was cut off before it ended."
    return Job(
        id=description.id,
        kind=description.kind,
        state=state,
        subject=description.subject,
        path=str(scan.path),
        frames_total=description.frame_count,
        started=description.started,
        frames_stored=len(scan.journal.current),
        frames_written=len(scan.journal.headers),
        frames_exposed=ending.frames_exposed if ending else len(scan.journal.headers),
        seconds=ending.seconds if ending else 0.0,
        error=reason if state == "failed" else None,
        reason=None if state == "failed" else reason,
        quality=next(iter(quality.values()), None),
        has_map=results.has_map(scan.path),
    )
