"""TIFF, through tifffile, since Pillow cuts 16-bit colour to 8."""

import io
import mmap
from typing import BinaryIO

import numpy as np
import tifffile
from PIL.ExifTags import IFD, Base
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC, TiffFile, TiffPage

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import exif, ifd
from dehaze_cli.photos.codec import Capacity, Stored, require_one_frame
from dehaze_cli.photos.photo import Metadata
from dehaze_cli.photos.samples import Samples, change_depth, squeeze, unpremultiply, upright_size

CAPACITY = Capacity(bits=16, iptc=2**31)

_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_LAYERS = 37724


def size(file: BinaryIO) -> tuple[int, int]:
    with TiffFile(file) as tiff:
        page = _first_page(tiff)
        return upright_size((page.imagewidth, page.imagelength), _orientation(page))


def decode(file: BinaryIO) -> Stored:
    with TiffFile(file) as tiff, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        page = _first_page(tiff)
        _refuse_unsupported(tiff, page)
        samples, notes = _samples(page)
        if _LAYERS in page.tags:
            notes.append("the Photoshop layers were not carried over")
        if page.is_geotiff:
            notes.append("the GeoTIFF georeferencing was not carried over")
        if tiff.is_bigtiff and IFD.Exif in page.tags:
            notes.append("the EXIF of a BigTIFF file was not carried over")
        per_inch = {2: 1.0, 3: 2.54}.get(page.resolutionunit, 0.0)
        x, y = page.resolution
        metadata = Metadata(
            icc=_raw_tag(page, Base.InterColorProfile, content),
            exif=exif.from_tiff(content),
            xmp=_raw_tag(page, Base.XMLPacket, content),
            iptc=_raw_tag(page, Base.IPTCNAA, content),
            dpi=(x * per_inch, y * per_inch) if Base.XResolution in page.tags else None,
        )
        cmyk = page.photometric == PHOTOMETRIC.SEPARATED
        lossless = page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        return Stored(samples, metadata, _orientation(page), cmyk=cmyk, lossless=lossless, notes=tuple(notes))


def encode(image: Stored, quality: int | None) -> bytes:
    metadata, channels = image.metadata, image.samples.shape[2]
    blocks = ((Base.XMLPacket, 1, metadata.xmp), (Base.IPTCNAA, 7, metadata.iptc))
    tags = [(tag, kind, len(block), block, True) for tag, kind, block in blocks if block]
    output = io.BytesIO()
    tifffile.imwrite(
        output,
        squeeze(image.samples),
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=None if channels % 2 else ["unassalpha"],
        bigtiff=False,
        byteorder=">" if metadata.exif.startswith(b"MM") else "<",
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        maxworkers=1,
        resolution=metadata.dpi,
        iccprofile=metadata.icc or None,
        extratags=[*tags, (Base.Orientation, 3, 1, image.orientation, True)],
        metadata=None,
        software=False,
    )
    return _with_exif(output.getvalue(), metadata.exif)


def _first_page(tiff: TiffFile) -> TiffPage:
    if not tiff.pages:
        raise PhotoError("the TIFF file is truncated")
    page = tiff.pages.first
    # Most RAW files are TIFFs whose first page is a small preview.
    if page.is_dng or page.is_reduced or page.photometric == PHOTOMETRIC.CFA or _is_canon_raw(tiff):
        raise PhotoError("RAW files are not supported; export a TIFF or JPEG from a RAW developer")
    return page


def _is_canon_raw(tiff: TiffFile) -> bool:
    tiff.filehandle.seek(8)
    return tiff.filehandle.read(3) == b"CR\2"


def _refuse_unsupported(tiff: TiffFile, page: TiffPage) -> None:
    # Thumbnails and masks are stored as pages too.
    pages = sum(
        not other.aspage().subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK) for other in tiff.pages
    )
    require_one_frame(max(pages, page.imagedepth), "a multi-page TIFF", "pages")
    if page.sampleformat != 1 or not isinstance(page.bitspersample, int) or page.bitspersample > 16:
        raise PhotoError("floating-point, signed and 32-bit TIFFs are not supported; export 8 or 16 bits")
    # Only the JPEG decoder turns YCbCr into RGB.
    raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
    channels = _CHANNELS.get(page.photometric, 0)
    if raw_ycbcr or not channels or not channels <= page.samplesperpixel <= channels + 4:
        model = getattr(page.photometric, "name", page.photometric)
        raise PhotoError(f"{page.samplesperpixel}-channel {model} TIFFs are not supported; export RGB")
    if any(
        at + n > tiff.filehandle.size for at, n in zip(page.dataoffsets, page.databytecounts, strict=True)
    ):
        raise PhotoError("the TIFF file is truncated")


def _samples(page: TiffPage) -> tuple[Samples, list[str]]:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes[..., 0], 0, 2) if len(planes) > 1 else planes[0]
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    channels = _CHANNELS[page.photometric]
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    kept = channels + (extra != EXTRASAMPLE.UNSPECIFIED)
    notes = ["extra channels were not carried over"] if samples.shape[2] > kept else []
    stored = samples[..., :kept]

    samples = change_depth(stored, page.bitspersample, 8 * stored.itemsize)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # Writers widen 8-bit colours by 256 or by 257; the high byte is right for both.
        palette = (page.colormap.T // (256 if stored.itemsize == 1 else 1)).astype(stored.dtype)
        samples = np.dstack([palette[stored[..., 0]], samples[..., 1:]])
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        samples = np.dstack([~samples[..., 0], samples[..., 1:]])
    return unpremultiply(samples) if extra == EXTRASAMPLE.ASSOCALPHA else samples, notes


def _orientation(page: TiffPage) -> int:
    value = page.tags.valueof(Base.Orientation)
    return int(value) if isinstance(value, int) and 1 <= value <= 8 else 1


def _raw_tag(page: TiffPage, code: int, content: mmap.mmap) -> bytes:
    """Writers disagree on the types of these tags, and tifffile decodes by type."""
    tag = page.tags.get(code)
    return content[tag.valueoffset : tag.valueoffset + tag.valuebytecount] if tag else b""


def _with_exif(tiff: bytes, block: bytes) -> bytes:
    """Add EXIF, which tifffile refuses to write.

    The block is itself a TIFF file. With the image appended to it, every offset in its MakerNote still holds.
    """
    described = exif.descriptive_entries(block)
    if not described:
        return tiff
    entries = ifd.moved(ifd.read_first(tiff).entries)
    combined = bytearray(block + bytes(len(block) % 2))
    strips = np.frombuffer(entries[Base.StripOffsets].value, ">u4" if tiff.startswith(b"MM") else "<u4")
    entries[Base.StripOffsets] = ifd.long_entry(tiff, *(int(start) + len(combined) for start in strips))
    combined += tiff
    ifd.append_first(combined, described | entries)
    return bytes(combined)
