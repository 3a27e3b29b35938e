"""Edits to an XMP packet that leave every other byte alone, and work on packets that aren't valid XML."""

import re

_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))([1-8])""")
# Thumbnails, and pointers to data after a JPEG's pixels: gain maps, depth maps and motion-photo video.
_STALE = (
    rb"(?:x[am]p:Thumbnails|xmpNote:HasExtendedXMP|Container:Directory|hdrgm:\w+"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*)"
)
_PROFILE_NAME = rb"photoshop:(?:ICCProfile|ColorMode)"


def orientation(packet: bytes) -> int:
    """The orientation property, or 0."""
    match = _ORIENTATION.search(packet)
    return int(match[2]) if match else 0


def as_upright(packet: bytes) -> bytes:
    return _ORIENTATION.sub(rb"\g<1>1", packet)


def as_srgb(packet: bytes) -> bytes:
    return _without(packet, _PROFILE_NAME)


def without_stale_parts(packet: bytes) -> bytes:
    return _without(packet, _STALE)


def _without(packet: bytes, names: bytes) -> bytes:
    """Remove properties, which may be written as elements or as attributes."""
    packet = re.sub(rb"(?s)<(%s)\b[^<>]*?(?:/>|>.*?</\1>)" % names, b"", packet)
    return re.sub(rb"""\s%s=(?:"[^"]*"|'[^']*')""" % names, b"", packet)
