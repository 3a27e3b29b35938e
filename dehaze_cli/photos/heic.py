"""HEIC, through the optional pillow-heif."""

import io
from typing import Any, BinaryIO

import numpy as np
import pillow_heif

from dehaze_cli.photos import boxes, cms, exif, xmp
from dehaze_cli.photos.codec import GAIN_MAP_NOTE, Capacity, Stored, require_one_frame
from dehaze_cli.photos.photo import Metadata
from dehaze_cli.photos.samples import change_depth, unpremultiply

CAPACITY = Capacity(bits=12, orientation=False, iptc=2**31)

_IDENTITY_MATRIX = 0
# HEVC decoders in phones take no larger frame; past it, an image is stored as a grid of tiles.
_LARGEST_FRAME, _TILE = 4096, 1024


def size(file: BinaryIO) -> tuple[int, int]:
    width, height = pillow_heif.open_heif(file).size
    return width, height


def decode(file: BinaryIO) -> Stored:
    data = file.read()
    heif = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    require_one_frame(len(heif), "a HEIC file with several images", "images")
    info = heif.info
    samples = np.atleast_3d(np.asarray(heif))
    samples = change_depth(samples, info["bit_depth"], 8 * samples.itemsize)
    nclx = info.get("nclx_profile", {})
    implied_profile = cms.cicp_profile(
        nclx.get("color_primaries"), nclx.get("transfer_characteristics"), grey=samples.shape[2] < 3
    )
    metadata = Metadata(
        icc=info.get("icc_profile", implied_profile),
        # libheif has turned the pixels upright, but leaves the tags that repeat the container's orientation.
        exif=exif.as_upright(exif.bare(info["exif"]), heif.size),
        xmp=xmp.as_upright(info.get("xmp") or b""),
        iptc=next((block["data"] for block in info["metadata"] if block["type"] == "iptc"), b""),
    )
    return Stored(
        unpremultiply(samples) if heif.premultiplied_alpha else samples,
        metadata,
        lossless=nclx.get("matrix_coefficients") == _IDENTITY_MATRIX,
        notes=_left_behind(data, info),
        bits=info["bit_depth"],
    )


def encode(image: Stored, quality: int | None) -> bytes:
    height, width, channels = image.samples.shape
    metadata = image.metadata
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1] + (f";{image.bits}" if image.bits > 8 else "")
    # Alpha is coded at the same quality as colour, so only lossless coding leaves it untouched.
    lossless = image.lossless or (channels % 2 == 0 and quality is None)
    exact_colour = (
        {"matrix_coefficients": _IDENTITY_MATRIX, "chroma": 444} if lossless and channels > 2 else {}
    )
    output = io.BytesIO()
    pillow_heif.encode(
        mode,
        (width, height),
        change_depth(image.samples, 8 * image.samples.itemsize, image.bits).tobytes(),
        output,
        quality=-1 if lossless else quality or 80,
        tile_size=_TILE if max(width, height) > _LARGEST_FRAME else 0,
        icc_profile=metadata.icc or None,
        exif=exif.PREFIX + metadata.exif if metadata.exif else None,
        xmp=metadata.xmp or None,
        metadata=[{"type": "iptc", "content_type": "", "data": metadata.iptc}] if metadata.iptc else [],
        **exact_colour,
    )
    return output.getvalue()


def _left_behind(data: bytes, info: dict[str, Any]) -> tuple[str, ...]:
    notes = []
    if boxes.has_gain_map(data) or any("hdrgainmap" in kind for kind in info.get("aux", {})):
        notes.append(GAIN_MAP_NOTE)
    if info["depth_images"]:
        notes.append("the depth map was not carried over")
    return tuple(notes)
