"""Finding a scan by its id or its path."""

import re
import secrets
import threading
from collections import OrderedDict
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from ...protocols.errors import InputError
from ...protocols.home import Home
from ...protocols.quality import Quality
from ...protocols.scan import Kind
from ...protocols.status import Job
from ...store.files import write_durably
from ...store.scan import StoredScan, results

ID = re.compile(r"\d{8}-\d{6}-\d{3}[0-9a-f]{5}")
OPEN_SCANS = 8


def new_id() -> str:
    """Sorts by time, and says nothing of the subject."""
    return datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3] + secrets.token_hex(3)[:5]


class Library:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._elsewhere = home.root / "scans-elsewhere"
        self._open: OrderedDict[Path, StoredScan] = OrderedDict()
        self._lock = threading.Lock()

    def place(self, job_id: str, kind: Kind, out: Path | None = None) -> Path:
        """Where a new job goes. A folder outside the home is noted, so that its id still finds it."""
        if out is not None:
            write_durably(self._elsewhere / job_id, str(out).encode())
            return out
        path = self._usual_place(job_id, kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def open(self, scan: str) -> StoredScan:
        path = self._by_id(scan) if ID.fullmatch(scan) else self._home.data / scan
        with self._lock:
            stored = self._open.pop(path, None)
            # A folder may have been deleted, and its name used again.
            if stored is None or stored.description.id != scan:
                stored = StoredScan(path)
            stored.journal.refresh()
            self._open[path] = stored
            if len(self._open) > OPEN_SCANS:
                self._open.popitem(last=False)
        if ID.fullmatch(scan) and stored.description.id != scan:
            raise InputError(f"Scan {scan} is no longer at {path}.")
        return stored

    def _by_id(self, job_id: str) -> Path:
        if (self._elsewhere / job_id).is_file():
            return Path((self._elsewhere / job_id).read_text(encoding="utf-8"))
        for kind in get_args(Kind):
            if (path := self._usual_place(job_id, kind)).is_dir():
                return path
        raise InputError(f"There is no scan {job_id}.")

    def _usual_place(self, job_id: str, kind: Kind) -> Path:
        return (self._home.scans if kind == "scan" else self._home.references / kind) / f"{job_id}.ome.zarr"


def stored_job(scan: StoredScan) -> Job:
    """The job of a scan that is not running."""
    description, ending = scan.description, scan.journal.ending
    quality = [each.value for each in results.load_findings(scan.path) if each.name == "quality"]
    state = ending.state if ending else "failed"
    reason = ending.reason if ending else "The scan was cut off before it ended."
    return Job(
        id=description.id,
        kind=description.kind,
        state=state,
        subject=description.subject,
        path=str(scan.path),
        frames_total=description.frame_count,
        frames_stored=len(scan.journal.headers),
        frames_exposed=ending.frames_exposed if ending else len(scan.journal.headers),
        seconds=ending.seconds if ending else 0.0,
        error=reason if state == "failed" else None,
        reason=None if state == "failed" else reason,
        quality=Quality.model_validate(quality[0]) if quality else None,
        has_map=results.has_map(scan.path),
    )
