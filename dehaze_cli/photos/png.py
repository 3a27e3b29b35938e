"""PNG. imagecodecs does the pixels, since Pillow cuts 16-bit colour to 8; the chunks travel beside it."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from imagecodecs import PNG, png_decode, png_encode

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import cms, exif
from dehaze_cli.photos.codec import Capacity, Stored, require_one_frame, tagged_orientation
from dehaze_cli.photos.photo import Chunks, Metadata
from dehaze_cli.photos.samples import squeeze, upright_size

CAPACITY = Capacity(bits=16, side=1_000_000)

_COLOUR = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEYWORD = b"XML:com.adobe.xmp"
# ImageMagick, GIMP and Exiv2 keep EXIF as hexadecimal text under these keywords.
_EXIF_KEYWORDS = (b"Raw profile type exif", b"Raw profile type APP1")
_HEADER_END = 33
_INCHES_PER_METRE = 1 / 0.0254
_MOST_INFLATED = 64 << 20


def size(file: BinaryIO) -> tuple[int, int]:
    chunks = _read_chunks(file)
    width, height = struct.unpack_from(">II", chunks[0][1])
    return upright_size((width, height), tagged_orientation(_metadata(chunks)))


def decode(file: BinaryIO) -> Stored:
    chunks = _read_chunks(file)
    require_one_frame(int.from_bytes(dict(chunks).get(b"acTL", b"")[:4]))
    file.seek(0)
    samples = np.atleast_3d(png_decode(file.read()))
    metadata = _metadata(chunks)
    metadata = replace(metadata, icc=_profile(dict(metadata.png_colour), grey=samples.shape[2] < 3))
    return Stored(samples, metadata, tagged_orientation(metadata), lossless=True)


def encode(image: Stored, quality: int | None) -> bytes:
    # On photos, higher levels and adaptive filters take several times as long to save a few percent.
    data = png_encode(squeeze(image.samples), level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.PAETH)
    chunks = (
        len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)
        for kind, content in _chunks_for(image.metadata)
    )
    return b"".join([data[:_HEADER_END], *chunks, memoryview(data)[_HEADER_END:]])


def _read_chunks(file: BinaryIO) -> Chunks:
    """Every sound chunk but the pixels. Metadata may follow those, where Pillow sees it only by decoding."""
    end = file.seek(0, io.SEEK_END)
    position = file.seek(8)
    chunks: list[tuple[bytes, bytes]] = []
    while position + 12 <= end:
        length, kind = struct.unpack(">I4s", file.read(8))
        position += 12 + length
        if kind == b"IEND":
            return tuple(chunks)
        if kind != b"IDAT" and position <= end:
            content = file.read(length)
            if zlib.crc32(kind + content).to_bytes(4) == file.read(4):
                chunks.append((kind, content))
            elif kind == b"IHDR":
                raise PhotoError("the PNG file's header is damaged")
        file.seek(min(position, end))
    raise PhotoError("the PNG file is truncated")


def _metadata(chunks: Chunks) -> Metadata:
    by_kind = dict(chunks)
    block, packet, text = by_kind.get(b"eXIf", b""), b"", []
    for kind, content in chunks:
        keyword, _, rest = content.partition(b"\0")
        if kind in _TEXT and keyword == _XMP_KEYWORD:
            packet = _text(kind, rest)
        elif kind in _TEXT and keyword in _EXIF_KEYWORDS:
            with suppress(ValueError):
                block = block or bytes.fromhex(_text(kind, rest).split(b"\n", 3)[-1].decode())
        elif kind in _TEXT:
            text.append((kind, content))
    dpi = None
    if by_kind.get(b"pHYs", b"")[8:] == b"\1":
        x, y = struct.unpack_from(">II", by_kind[b"pHYs"])
        dpi = (x / _INCHES_PER_METRE, y / _INCHES_PER_METRE)
    colour = tuple((kind, by_kind[kind]) for kind in _COLOUR if kind in by_kind)
    return Metadata(exif=exif.bare(block), xmp=packet, dpi=dpi, png_text=tuple(text), png_colour=colour)


def _text(kind: bytes, after_keyword: bytes) -> bytes:
    if kind == b"iTXt":
        text = after_keyword[2:].split(b"\0", 2)[-1]
        return _inflate(text) if after_keyword.startswith(b"\1") else text
    return _inflate(after_keyword[1:]) if kind == b"zTXt" else after_keyword


def _inflate(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, _MOST_INFLATED)
    except zlib.error:
        return b""


def _profile(chunks: dict[bytes, bytes], *, grey: bool) -> bytes:
    """The profile for the colour chunks, in the order of precedence that the PNG standard gives them."""
    if len(cicp := chunks.get(b"cICP", b"")) == 4:
        return cms.cicp_profile(cicp[0], cicp[1], grey=grey)
    if b"iCCP" in chunks:
        return _inflate(chunks[b"iCCP"].partition(b"\0")[2][1:])
    if b"sRGB" in chunks:
        return b""
    chromaticities: Sequence[float] = cms.SRGB
    if len(chunks.get(b"cHRM", b"")) == 32:
        chromaticities = [value / 100_000 for value in struct.unpack(">8I", chunks[b"cHRM"])]
    exponent = int.from_bytes(chunks.get(b"gAMA", b"")[:4]) / 100_000
    # Writers put 1/2.2 to mean sRGB.
    gamma = 1 / exponent if 0.2 <= exponent <= 3 and abs(exponent - 1 / 2.2) > 0.01 else None
    return cms.make_profile(chromaticities, gamma, grey=grey)


def _chunks_for(metadata: Metadata) -> Iterator[tuple[bytes, bytes]]:
    yield from metadata.png_colour
    if metadata.icc and not metadata.png_colour:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)
    if metadata.dpi:
        yield b"pHYs", struct.pack(">IIB", *(round(value * _INCHES_PER_METRE) for value in metadata.dpi), 1)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(5) + metadata.xmp
    yield from metadata.png_text
