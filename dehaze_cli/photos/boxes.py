"""The boxes of an AVIF file (ISO/IEC 23008-12), as far as the libraries leave them to us.

Pillow reports neither depth nor code points, and imagecodecs, which alone writes more than 8 bits and exact
alpha, writes no metadata.
"""

import struct
from collections.abc import Iterator

from dehaze_cli.photos.photo import Chunks, Metadata

# For each EXIF orientation: quarter turns anticlockwise, then the mirror (0 vertical, 1 horizontal).
_TRANSFORMS = {2: (0, 1), 3: (2, None), 4: (0, 0), 5: (1, 0), 6: (3, None), 7: (3, 0), 8: (1, None)}
_ESSENTIAL = 0x80
# The version and flags that start a "full" box.
_VERSION_0 = bytes(4)


def has_gain_map(data: bytes) -> bool:
    """Whether an AVIF or HEIC file declares an ISO 21496-1 gain map."""
    items = _children(_meta(data)[b"iinf"][6:])
    return any(b"tmap" in (entry[8:12], entry[10:14]) for _, entry in items)


def primary_properties(data: bytes) -> Chunks:
    """The properties of the main image, and not those of its alpha, thumbnail or gain map."""
    meta = _meta(data)
    primary = int.from_bytes(meta[b"pitm"][4:])
    groups = dict(_children(meta[b"iprp"]))
    properties = list(_children(groups[b"ipco"]))
    links = groups[b"ipma"]
    id_size, link_size = (4 if links[0] else 2), (2 if links[3] & 1 else 1)
    position = 8
    while position < len(links):
        start = position + id_size + 1
        end = start + link_size * links[start - 1]
        if int.from_bytes(links[position : start - 1]) == primary:
            mask = (1 << 8 * link_size - 1) - 1
            numbers = (
                int.from_bytes(links[at : at + link_size]) & mask for at in range(start, end, link_size)
            )
            return tuple(properties[number - 1] for number in numbers if number)
        position = end
    return ()


def visible_area(properties: Chunks) -> tuple[int, int, int, int]:
    """The left, top, width and height that viewers show: the clean aperture, or else the whole image."""
    found = dict(properties)
    width, height = struct.unpack_from(">II", found[b"ispe"], 4)
    if b"clap" in found:
        w, h, x, y = (top / (bottom or 1) for top, bottom in struct.iter_unpack(">iI", found[b"clap"][:32]))
        left, top = round(x + (width - w) / 2), round(y + (height - h) / 2)
        if min(left, top, w - 1, h - 1, width - left - w, height - top - h) >= 0:
            return left, top, round(w), round(h)
    return 0, 0, width, height


def orientation(properties: Chunks) -> int:
    found = dict(properties)
    turns = found.get(b"irot", b"\0")[0] & 3
    mirror = found[b"imir"][0] & 1 if b"imir" in found else None
    # Half a turn swaps one mirror for the other.
    same = {(turns, mirror), (turns, None) if mirror is None else ((turns + 2) % 4, 1 - mirror)}
    return next((value for value, transform in _TRANSFORMS.items() if transform in same), 1)


def with_metadata(data: bytes, metadata: Metadata, stored_orientation: int) -> bytes:
    """Add to a file as libavif writes it: the main image is item 1, and each item has one extent in mdat."""
    top, meta = dict(_children(data)), _meta(data)
    meta[b"iprp"] = _with_properties(meta[b"iprp"], metadata.icc, stored_orientation)
    items = {
        item: data[start : start + length]
        for item, start, length in struct.iter_unpack(">H4xII", meta[b"iloc"][8:])
    }
    descriptions, references = meta[b"iinf"][6:], meta.get(b"iref", _VERSION_0)
    for description, content in (
        (b"Exif\0", metadata.exif and bytes(4) + metadata.exif),
        (b"mime\0application/rdf+xml\0", metadata.xmp),
    ):
        if content:
            item = max(items) + 1
            items[item] = content
            descriptions += _box(b"infe", struct.pack(">B3xH2x", 2, item) + description)
            references += _box(b"cdsc", struct.pack(">HHH", item, 1, 1))
    meta[b"iinf"] = _VERSION_0 + len(items).to_bytes(2) + descriptions
    if references != _VERSION_0:
        meta[b"iref"] = references

    def header(start: int) -> bytes:
        locations = meta[b"iloc"][:6] + len(items).to_bytes(2)
        for item, content in items.items():
            locations += struct.pack(">HHHII", item, 0, 1, start, len(content))
            start += len(content)
        children = b"".join(_box(*child) for child in (meta | {b"iloc": locations}).items())
        return _box(b"ftyp", top[b"ftyp"]) + _box(b"meta", _VERSION_0 + children)

    return header(len(header(0)) + 8) + _box(b"mdat", b"".join(items.values()))


def _with_properties(iprp: bytes, profile: bytes, stored_orientation: int) -> bytes:
    turns, mirror = _TRANSFORMS.get(stored_orientation, (0, None))
    added = [(_box(b"colr", b"prof" + profile), 0)] if profile else []
    if turns:
        added.append((_box(b"irot", bytes([turns])), _ESSENTIAL))
    if mirror is not None:
        added.append((_box(b"imir", bytes([mirror])), _ESSENTIAL))
    groups = dict(_children(iprp))
    properties, links = groups[b"ipco"], groups[b"ipma"]
    numbered = list(enumerate(added, len(list(_children(properties))) + 1))
    # After the header come each item's number, its count of links, and a byte for each link. Alpha is linked
    # to the transforms too, but not to the profile.
    new_links, position = links[:8], 8
    while position < len(links):
        end = position + 3 + links[position + 2]
        own = links[position + 3 : end] + bytes(
            n | flag for n, (_, flag) in numbered if flag or position == 8
        )
        new_links += links[position : position + 2] + bytes([len(own)]) + own
        position = end
    return _box(b"ipco", properties + b"".join(box for box, _ in added)) + _box(b"ipma", new_links)


def _meta(data: bytes) -> dict[bytes, bytes]:
    return dict(_children(next(content for kind, content in _children(data) if kind == b"meta")[4:]))


def _children(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        start = position + 8
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        end = max(start, position + length) if length else len(data)
        yield kind, data[start:end]
        position = end


def _box(kind: bytes, content: bytes) -> bytes:
    return (8 + len(content)).to_bytes(4) + kind + content
