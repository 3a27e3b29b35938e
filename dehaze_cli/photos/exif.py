"""Edits to an EXIF block that move nothing in it.

A MakerNote holds offsets that only its maker understands, so it breaks when a library rebuilds the block.
Blocks here start at the TIFF header. Nothing raises on a damaged one.
"""

from PIL.ExifTags import IFD, Base, Interop

from dehaze_cli.photos import ifd

PREFIX = b"Exif\0\0"

# The tags of a first directory that describe the photo, and not how its pixels are stored.
_DESCRIPTIVE = frozenset(
    {
        Base.DocumentName,
        Base.ImageDescription,
        Base.Make,
        Base.Model,
        Base.Orientation,
        Base.Software,
        Base.DateTime,
        Base.Artist,
        Base.HostComputer,
        Base.Rating,
        Base.RatingPercent,
        Base.Copyright,
        Base.XPTitle,
        Base.XPComment,
        Base.XPAuthor,
        Base.XPKeywords,
        Base.XPSubject,
        IFD.Exif,
        IFD.GPSInfo,
    }
)
_JPEG_SEGMENT_SIZE = 65_535


def bare(block: bytes | None) -> bytes:
    """Without the prefix that some containers add. Empty if it isn't EXIF, which HEIF would reject."""
    block = (block or b"").removeprefix(PREFIX).removeprefix(PREFIX)
    return block if len(block) > 8 and block.startswith(ifd.HEADERS) else b""


def orientation(block: bytes) -> int:
    """The orientation tag, or 0."""
    return ifd.number(block, ifd.read_first(block).entries.get(Base.Orientation))


def dpi(block: bytes) -> tuple[float, float] | None:
    first = ifd.read_first(block).entries
    per_inch = {0: 1.0, 2: 1.0, 3: 2.54}.get(ifd.number(block, first.get(Base.ResolutionUnit)), 0.0)
    x, y = (per_inch * ifd.fraction(block, first.get(tag)) for tag in (Base.XResolution, Base.YResolution))
    return (x, y) if x and y else None


def capture_time(block: bytes) -> str:
    """When the photo was taken, as the camera wrote it; empty if it didn't."""
    taken = _child(block, ifd.read_first(block).entries, IFD.Exif).get(Base.DateTimeOriginal)
    return taken.value.rstrip(b"\0").decode("latin-1") if taken else ""


def says_adobe_rgb(block: bytes) -> bool:
    """Cameras that shoot in Adobe RGB embed no profile; they name the DCF option file instead."""
    return _adobe_rgb_mark(block) is not None


def as_upright(block: bytes, size: tuple[int, int]) -> bytes:
    """The block for pixels that are stored as displayed, at this size."""
    if orientation(block) <= 1:
        return block
    first = ifd.read_first(block).entries
    details = _child(block, first, IFD.Exif)
    edited = bytearray(block)
    _overwrite(edited, first.get(Base.Orientation), 1)
    _overwrite(edited, first.get(Base.ImageWidth), size[0])
    _overwrite(edited, first.get(Base.ImageLength), size[1])
    _overwrite(edited, details.get(Base.ExifImageWidth), size[0])
    _overwrite(edited, details.get(Base.ExifImageHeight), size[1])
    return bytes(edited)


def as_srgb(block: bytes) -> bytes:
    """The block for pixels that were converted to sRGB: it no longer names Adobe RGB."""
    start = _adobe_rgb_mark(block)
    return block if start is None else block[:start] + b"R98" + block[start + 3 :]


def without_thumbnail(block: bytes) -> bytes:
    """The block with its second directory unlinked and the picture there erased."""
    link = ifd.read_first(block).link
    if link is None:
        return block
    second = ifd.read(block, ifd.unsigned(block, link)).entries
    edited = bytearray(block)
    edited[link : link + 4] = bytes(4)
    start = ifd.number(block, second.get(Base.JpegIFOffset))
    end = min(len(block), start + ifd.number(block, second.get(Base.JpegIFByteCount)))
    # Editors leave stale offsets behind; what doesn't look like a JPEG may be another tag's value.
    if block.startswith(b"\xff\xd8", start):
        edited[start:end] = bytes(end - start) if end < len(block) else b""
    return bytes(edited)


def descriptive_entries(block: ifd.Block) -> dict[int, ifd.Entry]:
    return {tag: entry for tag, entry in ifd.read_first(block).entries.items() if tag in _DESCRIPTIVE}


def from_tiff(file: ifd.Block) -> bytes:
    """Gather a block from a TIFF file, whose EXIF directories lie anywhere among the pixels."""
    first = descriptive_entries(file)
    if not first:
        return b""
    block = bytearray(file[:8])
    details = _child(file, first, IFD.Exif)
    new_first, new_details = ifd.moved(first), ifd.moved(details)
    note = details.get(Base.MakerNote)
    if note and note.position and 8 <= note.position < _JPEG_SEGMENT_SIZE - len(note.value):
        block += bytes(note.position - 8) + note.value
        new_details[Base.MakerNote] = note
    for parent, tag, entries in (
        (new_details, IFD.Interop, ifd.moved(_child(file, details, IFD.Interop))),
        (new_first, IFD.GPSInfo, ifd.moved(_child(file, first, IFD.GPSInfo))),
        (new_first, IFD.Exif, new_details),
    ):
        if tag in parent:
            parent[tag] = ifd.long_entry(block, ifd.append(block, entries))
    ifd.append_first(block, new_first)
    return bytes(block)


def _adobe_rgb_mark(block: bytes) -> int | None:
    interop = _child(block, _child(block, ifd.read_first(block).entries, IFD.Exif), IFD.Interop)
    index = interop.get(Interop.InteropIndex)
    return index.position if index and index.value.startswith(b"R03") else None


def _child(block: ifd.Block, parent: dict[int, ifd.Entry], tag: int) -> dict[int, ifd.Entry]:
    return ifd.read(block, ifd.number(block, parent.get(tag))).entries


def _overwrite(block: bytearray, entry: ifd.Entry | None, value: int) -> None:
    if entry and entry.position and ifd.number(block, entry) and value < 256 ** len(entry.value):
        size = len(entry.value)
        block[entry.position : entry.position + size] = value.to_bytes(size, ifd.byte_order(block))
