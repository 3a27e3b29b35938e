"""AVIF. Pillow reads the metadata; imagecodecs does the pixels, since Pillow cuts them to 8 bits."""

import struct
from typing import BinaryIO

import numpy as np
from imagecodecs import AVIF, avif_decode, avif_encode
from PIL.AvifImagePlugin import AvifImageFile

from dehaze_cli.formats import check_size
from dehaze_cli.photos import boxes, cms, exif
from dehaze_cli.photos.codec import GAIN_MAP_NOTE, Capacity, Stored, require_one_frame
from dehaze_cli.photos.photo import Chunks, Metadata
from dehaze_cli.photos.samples import change_depth, squeeze, upright_size

CAPACITY = Capacity(bits=12, side=32_768)

_UNSPECIFIED, _SRGB_PRIMARIES, _SRGB_TRANSFER, _IDENTITY_MATRIX = 2, 1, 13, 0


def size(file: BinaryIO) -> tuple[int, int]:
    properties = boxes.primary_properties(file.read())
    check_size(struct.unpack_from(">II", dict(properties)[b"ispe"], 4))  # all of it gets decoded
    return upright_size(boxes.visible_area(properties)[2:], boxes.orientation(properties))


def decode(file: BinaryIO) -> Stored:
    header = AvifImageFile(file)
    require_one_frame(header.n_frames)
    file.seek(0)
    data = file.read()
    properties = boxes.primary_properties(data)
    left, top, width, height = boxes.visible_area(properties)
    samples = np.atleast_3d(avif_decode(data, numthreads=1))[top : top + height, left : left + width]
    bits = _bits(properties) if samples.itemsize > 1 else 8
    primaries, transfer, matrix = _code_points(properties)
    implied_profile = cms.cicp_profile(primaries, transfer, grey=samples.shape[2] < 3)
    metadata = Metadata(
        icc=header.info.get("icc_profile", implied_profile),
        exif=exif.bare(header.info.get("exif")),
        xmp=header.info.get("xmp", b""),
    )
    return Stored(
        change_depth(samples, bits, 8 * samples.itemsize),
        metadata,
        # The standard has viewers obey the container, and ignore EXIF and XMP.
        boxes.orientation(properties),
        lossless=matrix == _IDENTITY_MATRIX,
        notes=(GAIN_MAP_NOTE,) if boxes.has_gain_map(data) else (),
        bits=bits,
    )


def encode(image: Stored, quality: int | None) -> bytes:
    samples, has_profile = image.samples, bool(image.metadata.icc)
    data = avif_encode(
        squeeze(change_depth(samples, 8 * samples.itemsize, image.bits)),
        # 100 is lossless.
        100 if image.lossless else quality or 90,
        speed=8,
        bitspersample=image.bits,
        pixelformat=AVIF.PIXEL_FORMAT.YUV444 if samples.shape[2] > 2 else None,
        primaries=_UNSPECIFIED if has_profile else _SRGB_PRIMARIES,
        transfer=_UNSPECIFIED if has_profile else _SRGB_TRANSFER,
        numthreads=1,
    )
    return boxes.with_metadata(bytes(data), image.metadata, image.orientation)


def _bits(properties: Chunks) -> int:
    found = dict(properties)
    # A grid of tiles has no codec configuration of its own.
    return found[b"pixi"][5] if b"pixi" in found else 12 if found[b"av1C"][2] & 0x20 else 10


def _code_points(properties: Chunks) -> tuple[int, ...]:
    for kind, content in properties:
        if kind == b"colr" and content.startswith(b"nclx"):
            return struct.unpack_from(">3H", content, 4)
    return (_UNSPECIFIED,) * 3
