"""What each format's module provides, and the image as those modules see it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import BinaryIO, Protocol, cast

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import exif, xmp
from dehaze_cli.photos.photo import Metadata
from dehaze_cli.photos.samples import Samples

GAIN_MAP_NOTE = "the HDR gain map was not carried over"

# These log remarks on harmless quirks, which Python prints when no handler is set.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False)
class Stored:
    """An image as a file holds it."""

    # (height, width, channels) in uint8 or uint16: grey, RGB or CMYK, then alpha if there is one.
    samples: Samples
    metadata: Metadata = field(default=Metadata())
    orientation: int = 1
    cmyk: bool = False
    lossless: bool = False
    notes: tuple[str, ...] = ()
    # The depth that AVIF or HEIC codes the samples at; `samples` has the full range of its type regardless.
    bits: int = 16


@dataclass(frozen=True)
class Capacity:
    """What a format can hold."""

    bits: int = 8
    alpha: bool = True
    grey: bool = True
    side: int = 2**31 - 1
    # Whether pixels can be stored turned, under an orientation tag.
    orientation: bool = True
    # The most bytes of each block of metadata.
    icc: int = 2**31
    exif: int = 2**31
    xmp: int = 2**31
    iptc: int = 0


class Codec(Protocol):
    """A format's module. It refuses a file by raising PhotoError with the cause; callers add the path."""

    CAPACITY: Capacity

    def size(self, file: BinaryIO) -> tuple[int, int]:
        """Width and height as displayed, without decoding pixels."""

    def decode(self, file: BinaryIO) -> Stored: ...

    def encode(self, image: Stored, quality: int | None) -> bytes:
        """Encode an image that is within CAPACITY."""


def codec_for(format_name: str) -> Codec:
    """Imported on first use, so that a run loads only the libraries that its files need."""
    try:
        return cast(Codec, import_module(f"dehaze_cli.photos.{format_name}"))
    except ModuleNotFoundError as error:
        if error.name != "pillow_heif":
            raise
        raise PhotoError('HEIC needs an optional extra: pip install "dehaze-cli[heic]"') from error


def tagged_orientation(metadata: Metadata) -> int:
    return exif.orientation(metadata.exif) or xmp.orientation(metadata.xmp) or 1


def require_one_frame(count: int, kind: str = "an animation", unit: str = "frames") -> None:
    if count > 1:
        raise PhotoError(f"{kind} ({count} {unit}) is not supported; export the one you want as a photo")


@contextmanager
def naming(name: str, failure: str) -> Iterator[None]:
    """Turn whatever goes wrong into a PhotoError of one line that starts with the photo's name."""
    try:
        yield
    except PhotoError as error:
        raise PhotoError(f"{name}: {error}") from error
    except MemoryError as error:
        raise PhotoError(f"{name}: not enough memory") from error
    # Between them, the decoders raise nearly every built-in exception on damaged input.
    except Exception as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise PhotoError(f"{name}: {failure} ({reason})") from error
