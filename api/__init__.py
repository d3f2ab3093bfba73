"""Bandloom runs a spectral imaging bench, and analyses its cubes and other programs'.

    import bandloom as bl

    model = bl.train([bl.Example("mouse-1.zarr", "mouse-1.tif")])
    bl.classify(bl.open("mouse-2.zarr"), model).labels

Each name of `__init__.pyi` is imported when it is first used.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore[reportUnsupportedDunderAll]
