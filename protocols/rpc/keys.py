"""Keys, by which clients on other machines get in."""

from pydantic import Field

from ..base import FrozenModel, Name


class ClientKey(FrozenModel):
    """The file that a client keeps. Whoever has it can do what the key allows."""

    name: Name
    server_key: str
    public_key: str
    secret_key: str = Field(repr=False)
    token: str = Field(repr=False)
    """For HTTP."""


class KnownKey(FrozenModel):
    """What the daemon keeps of a key: enough to recognise it, not to use it."""

    name: Name
    read_only: bool
    public_key: str
    token_sha256: str
