"""Reading and writing photos with their metadata. Everything here may be called from several threads."""

from dehaze_cli.photos.colour import ColourSpace
from dehaze_cli.photos.photo import Metadata, Photo
from dehaze_cli.photos.pil import from_pil, to_pil
from dehaze_cli.photos.reading import looks_like_photo, photo_size, read_photo
from dehaze_cli.photos.writing import SaveOptions, encode_photo

__all__ = [
    "ColourSpace",
    "Metadata",
    "Photo",
    "SaveOptions",
    "encode_photo",
    "from_pil",
    "looks_like_photo",
    "photo_size",
    "read_photo",
    "to_pil",
]
