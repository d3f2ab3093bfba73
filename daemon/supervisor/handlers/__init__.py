"""What each command does. Every module here is imported, which registers its handlers."""

import importlib
import pkgutil

from .table import Services, dispatch

__all__ = ["Services", "dispatch"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{module.name}", __name__)
