"""JPEG. Pillow does the header; imagecodecs the pixels, with no copy and without holding the GIL."""

import io
import re
from typing import Any, BinaryIO

import numpy as np
from imagecodecs import jpeg8_decode, jpeg8_encode
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import cms, exif
from dehaze_cli.photos.codec import GAIN_MAP_NOTE, Capacity, Stored, tagged_orientation
from dehaze_cli.photos.photo import Metadata
from dehaze_cli.photos.pil_samples import samples_of
from dehaze_cli.photos.samples import squeeze, upright_size

_SEGMENT = 65_533
#: libjpeg starts every file with a marker and a JFIF segment of fixed length.
_JFIF_END = 20
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ICC_PREFIX = b"ICC_PROFILE\0"
_IPTC_RESOURCE = 0x0404
_IPTC_PREFIX = b"Photoshop 3.0\x008BIM\x04\x04\0\0"
_GAIN_MAP_SIGNS = (b"hdrgm:", b"HDRGainMap", b"hdrgainmap", b"urn:iso:std:iso:ts:21496")

CAPACITY = Capacity(
    alpha=False,
    side=65_500,
    icc=255 * (_SEGMENT - len(_ICC_PREFIX) - 2),
    exif=_SEGMENT - len(exif.PREFIX),
    xmp=_SEGMENT - len(_XMP_PREFIX),
    iptc=_SEGMENT - len(_IPTC_PREFIX) - 5,
)


# Pillow's limit is below ours, which `reading` applies. Only commands read files, so the process is our own.
Image.MAX_IMAGE_PIXELS = None


class _Jpeg(JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """Pillow would print warnings about damaged EXIF here, and make up 72 DPI."""


def size(file: BinaryIO) -> tuple[int, int]:
    header = _Jpeg(file)
    return upright_size(header.size, tagged_orientation(_metadata(header)))


def decode(file: BinaryIO) -> Stored:
    header = _Jpeg(file)
    scan_start = file.tell()
    file.seek(0)
    data = file.read()
    # libjpeg would fill in the missing rows with grey.
    end = data.find(b"\xff\xd9", scan_start)
    if end < 0:
        raise PhotoError("the JPEG file is truncated")
    cmyk = header.mode == "CMYK"
    # Pillow knows Adobe's inverted CMYK.
    samples = samples_of(header) if cmyk else np.atleast_3d(jpeg8_decode(data))
    metadata = _metadata(header)
    notes = _left_behind(metadata, trailer=data[end:])
    if any(name == "APP11" and b"c2pa" in content for name, content in header.applist):
        notes += ("the content credentials (C2PA) sign the hazy pixels, and were not carried over",)
    return Stored(samples, metadata, tagged_orientation(metadata), cmyk=cmyk, notes=notes)


def encode(image: Stored, quality: int | None) -> bytes:
    quality = quality or 95
    subsampling = "444" if quality >= 90 else "420"
    samples = squeeze(image.samples)
    # NumPy calls a single row or column contiguous whatever its strides, and the encoder doesn't.
    samples = samples.copy() if 1 in samples.shape[:2] else samples
    data = jpeg8_encode(samples, quality, subsampling=subsampling, optimize=False)
    return b"".join([_header(image.metadata), memoryview(data)[_JFIF_END:]])


def _metadata(header: JpegImageFile) -> Metadata:
    info = header.info
    block, profile = exif.bare(info.get("exif")), info.get("icc_profile") or b""
    if not profile and header.mode == "RGB" and exif.says_adobe_rgb(block):
        profile = cms.adobe_rgb_profile()
    return Metadata(
        icc=profile,
        exif=block,
        xmp=info.get("xmp", b""),
        # The other Photoshop resources hold a thumbnail and an editor's settings.
        iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE, b""),
        dpi=info.get("dpi"),
        jpeg_comment=info.get("comment", b""),
    )


def _left_behind(metadata: Metadata, trailer: bytes) -> tuple[str, ...]:
    """Notes on what phones and cameras append to the photo."""
    notes = []
    has_frame = b"\xff\xd8\xff" in trailer
    has_video = re.search(rb"\0\0\0.ftyp", trailer, re.DOTALL)
    if has_frame and any(sign in trailer or sign in metadata.xmp for sign in _GAIN_MAP_SIGNS):
        notes.append(GAIN_MAP_NOTE)
    elif b"\xff\xd8\xff" in (trailer[: has_video.start()] if has_video else trailer):
        notes.append("the second frame (a preview, depth map or stereo view) was not carried over")
    if has_video:
        notes.append("the motion photo's video was not carried over")
    if b"xmpNote:HasExtendedXMP" in metadata.xmp:
        notes.append("the extended part of the XMP was not carried over")
    return tuple(notes)


def _header(metadata: Metadata) -> bytes:
    """The file up to its tables, as Pillow writes it for a single pixel with this metadata."""

    def saved(**options: Any) -> bytes:
        Image.new("L", (1, 1)).save(buffer := io.BytesIO(), "jpeg", **options)
        return buffer.getvalue()

    iptc = _IPTC_PREFIX + len(metadata.iptc).to_bytes(4) + metadata.iptc + bytes(len(metadata.iptc) % 2)
    return saved(
        dpi=metadata.dpi or (0, 0),
        exif=metadata.exif and exif.PREFIX + metadata.exif,
        xmp=metadata.xmp,
        icc_profile=metadata.icc,
        comment=metadata.jpeg_comment,
        extra=metadata.iptc and b"\xff\xed" + (len(iptc) + 2).to_bytes(2) + iptc,
    ).removesuffix(saved()[_JFIF_END:])
