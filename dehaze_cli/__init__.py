"""Remove haze from photos: `Dehazer()(image)`."""

from importlib import import_module
from typing import TYPE_CHECKING

from dehaze_cli.errors import DehazeError

if TYPE_CHECKING:
    from dehaze_cli.inference.dehazer import Dehazer

__version__ = "1.0.0"
__all__ = ["DehazeError", "Dehazer", "__version__"]


def __getattr__(name: str) -> object:
    # Imported on first use, since it brings torch with it.
    if name == "Dehazer":
        return import_module("dehaze_cli.inference.dehazer").Dehazer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
