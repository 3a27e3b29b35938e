"""Conversion to and from Pillow images."""

from dataclasses import replace

from PIL import Image

from dehaze_cli.formats import check_size, format_for_suffix
from dehaze_cli.photos import exif
from dehaze_cli.photos.codec import Capacity, Stored, naming, tagged_orientation
from dehaze_cli.photos.packing import pack, stays_grey
from dehaze_cli.photos.photo import Metadata, Photo
from dehaze_cli.photos.pil_samples import samples_of
from dehaze_cli.photos.samples import squeeze
from dehaze_cli.photos.unpacking import unpack

# Keys of `info` that Metadata takes over, or that describe pixels or frames which the result lacks.
_NOT_COPIED = frozenset(
    {"icc_profile", "exif", "xmp", "XML:com.adobe.xmp", "dpi"}
    | {"transparency", "background", "adobe", "adobe_transform", "photoshop", "mp", "mpoffset"}
)


def from_pil(image: Image.Image) -> Photo:
    """The image's current frame. The image itself is loaded but not changed."""
    name = str(getattr(image, "filename", "") or "image")
    with naming(name, "can't be read"):
        check_size(image.size)
        # Loading comes first: it turns a TIFF upright and finds the chunks at the end of a PNG.
        image.load()
        packet = image.info.get("xmp") or b""
        metadata = Metadata(
            icc=image.info.get("icc_profile") or b"",
            exif=exif.bare(image.info.get("exif")),
            xmp=packet.encode() if isinstance(packet, str) else packet,
            dpi=image.info.get("dpi"),
        )
        stored = Stored(samples_of(image), metadata, tagged_orientation(metadata), cmyk=image.mode == "CMYK")
        photo = unpack(stored, format_for_suffix(f".{image.format}") or "png", name)
    info = {key: value for key, value in image.info.items() if key not in _NOT_COPIED}
    return replace(photo, grey=photo.grey and image.mode != "1", info=info)


def to_pil(photo: Photo) -> Image.Image:
    """An image in the source's stored orientation, in mode RGB, RGBA, L, LA or I;16.

    Pillow has no other 16-bit mode, so 16-bit colour, and 16-bit grey with alpha, become 8-bit.
    """
    one_channel = photo.alpha is None and stays_grey(photo)
    stored = pack(photo, Capacity(bits=16 if one_channel else 8, iptc=2**31), "Pillow", keep_layout=True)
    image = Image.fromarray(squeeze(stored.samples))
    metadata = stored.metadata
    blocks = {
        "icc_profile": metadata.icc,
        "exif": metadata.exif and exif.PREFIX + metadata.exif,
        "xmp": metadata.xmp,
        "dpi": metadata.dpi,
    }
    image.info = {**photo.info, **{key: value for key, value in blocks.items() if value}}
    return image
