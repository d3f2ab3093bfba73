"""What each command does. Importing a module here registers its handlers."""

from . import hosts, scanning, stored
from .table import Parts, dispatcher

__all__ = ["Parts", "dispatcher", "hosts", "scanning", "stored"]
