"""Directories of tags as TIFF and EXIF store them, with every value left as raw bytes."""

import struct
from collections.abc import Mapping
from mmap import mmap
from typing import Literal, NamedTuple

HEADERS = (b"II*\0", b"MM\0*")
_LONG, _RATIONAL = 4, 5
_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 129: 1}

Block = bytes | bytearray | mmap


class Entry(NamedTuple):
    kind: int
    value: bytes
    # Where the value lies in the block. A value that already has a place there keeps it when written.
    position: int | None = None


class Directory(NamedTuple):
    entries: dict[int, Entry]
    # Where the offset of the next directory lies.
    link: int | None


def byte_order(block: Block) -> Literal["little", "big"]:
    return "little" if block[:2] == b"II" else "big"


def unsigned(block: Block, position: int, size: int = 4) -> int:
    return int.from_bytes(block[position : position + size], byte_order(block))


def number(block: Block, entry: Entry | None) -> int:
    """The value of an entry that holds one integer, and otherwise 0."""
    if entry is None or len(entry.value) != _TYPE_SIZES[entry.kind] or len(entry.value) > 4:
        return 0
    return int.from_bytes(entry.value, byte_order(block))


def fraction(block: Block, entry: Entry | None) -> float:
    """The value of an entry that holds a rational, and otherwise 0."""
    if entry is None or entry.kind != _RATIONAL:
        return 0.0
    top, bottom = (int.from_bytes(entry.value[at : at + 4], byte_order(block)) for at in (0, 4))
    return top / bottom if bottom else 0.0


def long_entry(block: Block, *values: int) -> Entry:
    return Entry(_LONG, b"".join(value.to_bytes(4, byte_order(block)) for value in values))


def read_first(block: Block) -> Directory:
    return read(block, unsigned(block, 4))


def read(block: Block, offset: int) -> Directory:
    """The directory at this offset, less any entry that is damaged. Never raises."""
    if block[:4] not in HEADERS or offset < 8:
        return Directory({}, None)
    link = offset + 2 + 12 * unsigned(block, offset, 2)
    entries = {}
    # Values don't overlap in a sound block, so a damaged one needn't get more memory than its length.
    room = len(block)
    for at in range(offset + 2, min(link, len(block) - 11), 12):
        kind = unsigned(block, at + 2, 2)
        size = _TYPE_SIZES.get(kind, 0) * unsigned(block, at + 4)
        position = at + 8 if size <= 4 else unsigned(block, at + 8)
        if 0 < size <= min(room, len(block) - position):
            entries[unsigned(block, at, 2)] = Entry(kind, bytes(block[position : position + size]), position)
            room -= size
    return Directory(entries, link if link + 4 <= len(block) else None)


def moved(entries: Mapping[int, Entry]) -> dict[int, Entry]:
    """The entries, fit to be written to another block of the same byte order."""
    return {tag: Entry(entry.kind, entry.value) for tag, entry in entries.items()}


def append(block: bytearray, entries: Mapping[int, Entry]) -> int:
    """Write a directory at the end of the block and return its offset."""
    order = "<" if byte_order(block) == "little" else ">"
    table = struct.pack(f"{order}H", len(entries))
    for tag, (kind, value, position) in sorted(entries.items()):
        if len(value) > 4:
            value_offset = _append_aligned(block, value) if position is None else position
            field = struct.pack(f"{order}I", value_offset)
        else:
            field = value
        table += struct.pack(f"{order}HHI4s", tag, kind, len(value) // _TYPE_SIZES[kind], field)
    return _append_aligned(block, table + bytes(4))


def append_first(block: bytearray, entries: Mapping[int, Entry]) -> None:
    """Write a directory and make it the block's first and only top-level one."""
    block[4:8] = append(block, entries).to_bytes(4, byte_order(block))


def _append_aligned(block: bytearray, data: bytes) -> int:
    block += bytes(len(block) % 2) + data
    return len(block) - len(data)
