"""WebP. Pillow can't open the largest files, nor tell lossless from lossy, so it only writes."""

import io
import struct
from typing import BinaryIO

from imagecodecs import webp_decode
from PIL import Image

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import exif
from dehaze_cli.photos.codec import Capacity, Stored, require_one_frame, tagged_orientation
from dehaze_cli.photos.photo import Chunks, Metadata
from dehaze_cli.photos.samples import upright_size

CAPACITY = Capacity(grey=False, side=16_383)


def size(file: BinaryIO) -> tuple[int, int]:
    chunks = _read_chunks(file)
    kind, head = chunks[0]
    if kind == b"VP8X":
        width, height = (int.from_bytes(head[at : at + 3], "little") + 1 for at in (4, 7))
    elif kind == b"VP8L":
        width, height = ((int.from_bytes(head[1:5], "little") >> shift & 0x3FFF) + 1 for shift in (0, 14))
    else:
        width, height = (value & 0x3FFF for value in struct.unpack_from("<HH", head, 6))
    return upright_size((width, height), tagged_orientation(_metadata(chunks)))


def decode(file: BinaryIO) -> Stored:
    chunks = _read_chunks(file)
    kinds = [kind for kind, _ in chunks]
    require_one_frame(kinds.count(b"ANMF"))
    file.seek(0)
    metadata = _metadata(chunks)
    return Stored(webp_decode(file.read()), metadata, tagged_orientation(metadata), lossless=b"VP8L" in kinds)


def encode(image: Stored, quality: int | None) -> bytes:
    output = io.BytesIO()
    Image.fromarray(image.samples).save(
        output,
        "WEBP",
        lossless=image.lossless,
        # Without loss, quality means effort.
        quality=25 if image.lossless else quality or 95,
        method=2,
        exact=True,
        icc_profile=image.metadata.icc,
        exif=image.metadata.exif,
        xmp=image.metadata.xmp,
    )
    return output.getvalue()


def _read_chunks(file: BinaryIO) -> Chunks:
    """The metadata chunks whole, and the first bytes of the others."""
    end = 8 + int.from_bytes(file.read(8)[4:], "little")
    if end > file.seek(0, io.SEEK_END):
        raise PhotoError("the WEBP file is truncated")
    position = 12
    chunks = []
    while position + 8 <= end:
        file.seek(position)
        kind, length = struct.unpack("<4sI", file.read(8))
        chunks.append((kind, file.read(min(length, end if kind in (b"ICCP", b"EXIF", b"XMP ") else 10))))
        position += 8 + length + length % 2
    return tuple(chunks)


def _metadata(chunks: Chunks) -> Metadata:
    found = dict(chunks)
    return Metadata(
        icc=found.get(b"ICCP", b""), exif=exif.bare(found.get(b"EXIF")), xmp=found.get(b"XMP ", b"")
    )
