"""The Python client of a running daemon."""

from .client import Client

__all__ = ["Client"]
