"""The keys that a daemon accepts from other machines."""

import hashlib
import re
import secrets
from contextlib import suppress
from pathlib import Path

import zmq

from ..protocols.errors import DamagedError, InputError
from ..protocols.home import Home
from ..protocols.rpc.wire import OWNER, ClientKey, KnownKey
from ..store.files import make_folder, new_path, remove, write_durably
from ..store.windows import check_name, make_private


def private_folder(home: Home) -> Path:
    """Gives the home's private folder, making sure that it exists and only the owner's account can enter."""
    if not home.root.is_dir():
        make_folder(home.root)
        make_private(home.root)
    make_folder(home.private)
    make_private(home.private)
    return home.private


class Keyring:
    """Keeps clients' keys. It reads the disk each time, so that a removed key stops working at once."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.private / "keys"

    def keys(self) -> list[KnownKey]:
        """Lists the undamaged keys. An error here would end pyzmq's authenticator, and lock out all."""
        keys = []
        for path in sorted(self._folder.glob("*.json")):
            with suppress(OSError, ValueError):
                keys.append(KnownKey.model_validate_json(path.read_bytes()))
        return keys

    def by_name(self, name: str) -> KnownKey | None:
        return next((key for key in self.keys() if key.name == name), None)

    def by_public_key(self, public_key: str) -> KnownKey | None:
        return next((key for key in self.keys() if key.public_key == public_key), None)

    def by_token(self, token: str) -> KnownKey | None:
        return next(
            (key for key in self.keys() if secrets.compare_digest(key.token_sha256, _hash(token))), None
        )

    def server_secret(self) -> bytes:
        path = private_folder(self._home) / "server.key"
        if not path.exists():
            if not zmq.has("curve"):
                raise InputError(
                    "This build of pyzmq has no CURVE, which keys need: install pyzmq's own wheel."
                )
            write_durably(path, zmq.curve_keypair()[1])
        if not re.fullmatch(rb"[!-~]{40}", secret := path.read_bytes()):
            raise DamagedError(
                f"{path} is damaged: restore it, or delete it and make every client's key anew."
            )
        return secret

    def add(self, name: str, out: Path, read_only: bool = False) -> None:
        """Writes the client's file to `out`. It cannot be made again."""
        server_key = zmq.curve_public(self.server_secret()).decode()
        public_key, secret_key = (each.decode() for each in zmq.curve_keypair())
        token = secrets.token_urlsafe(32)
        fields = {"name": name, "public_key": public_key}
        known = KnownKey.parse({**fields, "read_only": read_only, "token_sha256": _hash(token)}, "key")
        if name.lower() in (OWNER, *(key.name.lower() for key in self.keys())):
            raise InputError(f"The name '{name}' is taken: choose another, or remove that key first.")
        key = ClientKey(**fields, server_key=server_key, secret_key=secret_key, token=token)
        check_name(Path(f"{name}.json"))
        with new_path(out) as draft:
            make_private(draft.parent)
            draft.write_text(key.model_dump_json(indent=2), encoding="utf-8")
            make_private(draft)
        write_durably(self._folder / f"{name}.json", known.model_dump_json().encode())

    def remove(self, name: str) -> None:
        if name not in (path.stem for path in self._folder.glob("*.json")):
            raise InputError(f"There is no key '{name}'.")
        remove(self._folder / f"{name}.json")


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
