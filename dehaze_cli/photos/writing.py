"""Encoding photos as files."""

from dataclasses import dataclass, replace

from dehaze_cli.errors import PhotoError
from dehaze_cli.formats import FORMATS
from dehaze_cli.photos.codec import codec_for, naming
from dehaze_cli.photos.packing import pack
from dehaze_cli.photos.photo import Metadata, Photo


@dataclass(frozen=True)
class SaveOptions:
    # A key of FORMATS; None keeps the photo's own.
    format: str | None = None
    # 1 to 100 for JPEG, WebP, AVIF and HEIC. None adds no visible loss, and keeps lossless files lossless.
    quality: int | None = None
    # Keep only what the photo needs to display the same.
    strip_metadata: bool = False

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise PhotoError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if self.quality is not None and not 1 <= self.quality <= 100:
            raise PhotoError(f"quality must be from 1 to 100, not {self.quality}")


def encode_photo(photo: Photo, options: SaveOptions) -> tuple[bytes, tuple[str, ...]]:
    """The file's bytes, and a note for each thing that the source had and the file lacks."""
    format_name = options.format or photo.format
    label = format_name.upper()
    # Viewers differ in which formats' orientation tags they obey. Only the source's own layout is sure to
    # display as the source does; anything else is stored upright.
    keep_layout = format_name == photo.format and not options.strip_metadata
    if options.strip_metadata:
        photo = replace(
            photo, metadata=Metadata(icc=photo.metadata.icc, png_colour=photo.metadata.png_colour)
        )
    if options.quality is not None:
        photo = replace(photo, lossless=False)
    with naming(photo.name, f"can't be written as {label}"):
        codec = codec_for(format_name)
        image = pack(photo, codec.CAPACITY, label, keep_layout=keep_layout)
        return codec.encode(image, options.quality), photo.notes + image.notes
