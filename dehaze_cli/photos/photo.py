"""A photo in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dehaze_cli.photos import exif
from dehaze_cli.photos.colour import ColourSpace
from dehaze_cli.photos.samples import Samples

Chunks = tuple[tuple[bytes, bytes], ...]


@dataclass(frozen=True)
class Metadata:
    """What travels with the pixels. Empty bytes stand for a block that is absent."""

    icc: bytes = b""
    # From the TIFF header on, without the "Exif" prefix.
    exif: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    dpi: tuple[float, float] | None = None
    jpeg_comment: bytes = b""
    png_text: Chunks = ()
    # The chunks that `icc` was read or made from. Viewers differ in which they obey, so PNG gets them back.
    png_colour: Chunks = ()


@dataclass(frozen=True, eq=False)
class Photo:
    """Pixels to work on, and all that is needed to write them back: `replace(photo, pixels=new)`."""

    # (height, width, 3), C-contiguous uint8 or uint16, full range, upright as displayed. May be read-only.
    pixels: Samples = field(repr=False)
    # A key of FORMATS.
    format: str
    # None for sRGB.
    colour: ColourSpace | None = None
    # (height, width), upright, not premultiplied.
    alpha: Samples | None = field(default=None, repr=False)
    grey: bool = False
    # Whether the source was compressed without loss.
    lossless: bool = False
    # The most bits worth writing: 10 for a 10-bit HEIC, although `pixels` has 16.
    bits: int = 16
    # The EXIF orientation that the source was stored in.
    orientation: int = 1
    metadata: Metadata = field(default=Metadata(), repr=False)
    # What the source held that no output will.
    notes: tuple[str, ...] = ()
    # What error messages call the photo: its path, if it has one.
    name: str = "image"
    # The rest of a Pillow image's `info`.
    info: Mapping[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def capture_time(self) -> str:
        return exif.capture_time(self.metadata.exif)
