"""Where a daemon keeps its state, which is also how local clients find it."""

import os
from pathlib import Path

import platformdirs


class Home:
    """Names the folders of a daemon's state."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.private = root / "private"
        """Only the owner's account can read this folder."""
        self.address_file = self.private / "daemon.json"
        self.data = root / "data"
        """All that a remote client may name."""
        self.scans = self.data / "scans"
        self.models = self.data / "models"
        self.references = root / "references"
        self.logs = root / "logs"

    @classmethod
    def find(cls, root: str | Path | None = None) -> "Home":
        """Takes `root`, else `BANDLOOM_HOME`, else the user's data folder."""
        chosen = root or os.environ.get("BANDLOOM_HOME") or platformdirs.user_data_dir("bandloom", False)
        return cls(Path(chosen).expanduser().absolute())
