"""What each command does. Importing a module here registers its handlers."""

from . import by_hand, continuing, hosts, models, queueing, scanning, stored
from .table import Parts, dispatch

__all__ = ["Parts", "by_hand", "continuing", "dispatch", "hosts", "models", "queueing", "scanning", "stored"]
