"""The file formats by name, suffix and signature, and the limit on size. Quick to import, for `--help`."""

import re
from collections.abc import Mapping
from types import MappingProxyType

from dehaze_cli.errors import PhotoError

MAX_PIXELS = 500_000_000
SIGNATURE_LENGTH = 44

# The first suffix is the usual one.
_SUFFIXES = {
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "png": (".png", ".apng"),
    "tiff": (".tif", ".tiff"),
    "webp": (".webp",),
    "avif": (".avif", ".avifs"),
    "bmp": (".bmp",),
    "heic": (".heic", ".heif", ".hif"),
}
_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    # AVIF is a kind of HEIF and may list its own brand after the general one, so it is tried first.
    "avif": rb"....ftyp(....){0,8}avi[fs]",
    "heic": rb"....ftyp(he[iv][cxms]|mif1|msf1)",
    # Text can start with "BM" too; the length of the header that follows tells them apart.
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
}
_FORMAT_OF = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}

FORMATS: Mapping[str, str] = MappingProxyType({name: suffixes[0] for name, suffixes in _SUFFIXES.items()})
PHOTO_SUFFIXES = frozenset(_FORMAT_OF)
_RAW = """.3fr .ari .arw .bay .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .k25 .kdc .mef .mos .mrw .nef .nrw
    .orf .pef .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f"""
_VIDEO = ".3g2 .3gp .avi .flv .insv .lrv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .webm .wmv"
_OTHER = ".dds .exr .gif .hdr .j2k .jp2 .jxl .jxr .pbm .pcx .pgm .pnm .ppm .psb .psd .qoi .tga .xcf"
UNSUPPORTED_SUFFIXES = frozenset(f"{_RAW} {_VIDEO} {_OTHER}".split())


def format_for_suffix(suffix: str) -> str | None:
    """The key of FORMATS that a suffix such as ".JPG" stands for, if any."""
    return _FORMAT_OF.get(suffix.lower())


def format_of_content(head: bytes) -> str | None:
    """The key of FORMATS for a file that starts with these bytes, if any."""
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)


def check_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return a width and height that are within the limit, and refuse any other."""
    width, height = size
    if min(size) < 1:
        raise PhotoError(f"the image has no pixels ({width}x{height})")
    if width * height > MAX_PIXELS:
        raise PhotoError(f"{width}x{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
    return size
