"""What the supervisor tells the processes that own no device, and what they answer."""

from ..base import FrozenModel
from ..rig import HostSpec
from .status import Address


class HostSetup(FrozenModel):
    name: str
    hosts: dict[str, HostSpec]
    address: Address


class Tls(FrozenModel):
    certificate: str
    key: str


class WebSetup(FrozenModel):
    """For the HTTP server and for the bench screen."""

    home: str
    address: Address
    port: int = 0
    """On loopback; 0 is any free one."""
    listen: tuple[str, int] | None = None
    """A further address and port, for holders of keys."""
    tls: Tls | None = None


class Greeting(FrozenModel):
    """A helper's first line, once it is ready."""

    url: str | None = None
