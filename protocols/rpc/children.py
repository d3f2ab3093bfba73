"""What the supervisor tells the processes that own no device, and what they answer."""

from ..base import Frozen
from ..rig import HostSpec
from .status import Address


class HostSetup(Frozen):
    name: str
    hosts: dict[str, HostSpec]
    address: Address


class Tls(Frozen):
    certificate: str
    key: str


class WebSetup(Frozen):
    """For the HTTP server and for the bench screen."""

    home: str
    address: Address
    port: int = 0
    """On loopback; 0 is any free one."""
    listen: tuple[str, int] | None = None
    """A further address and port, for holders of keys."""
    tls: Tls | None = None


class Greeting(Frozen):
    """A helper's first line, once it is ready."""

    url: str | None = None
