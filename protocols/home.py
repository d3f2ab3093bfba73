"""Where a daemon keeps its state, which is also how local clients find it."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls, root: str | Path | None = None) -> "Home":
        """`root`, else `BANDLOOM_HOME`, else the user's data folder."""
        chosen = root or os.environ.get("BANDLOOM_HOME") or platformdirs.user_data_dir("bandloom", False)
        return cls(Path(chosen).expanduser().absolute())

    @property
    def private(self) -> Path:
        """Only the owner's account can read this folder."""
        return self.root / "private"

    @property
    def address_file(self) -> Path:
        return self.private / "daemon.json"

    @property
    def data(self) -> Path:
        """All that a remote client may name."""
        return self.root / "data"

    @property
    def scans(self) -> Path:
        return self.data / "scans"

    @property
    def models(self) -> Path:
        return self.data / "models"

    @property
    def references(self) -> Path:
        return self.root / "references"

    @property
    def logs(self) -> Path:
        return self.root / "logs"
