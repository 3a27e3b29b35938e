"""From a Photo to an image that a format can hold, with a note for each thing that it can't."""

from dataclasses import replace

import numpy as np

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import exif, icc, xmp
from dehaze_cli.photos.codec import Capacity, Stored
from dehaze_cli.photos.photo import Metadata, Photo
from dehaze_cli.photos.samples import Samples, change_depth, map_strips, to_grey, turn_back
from dehaze_cli.photos.unpacking import as_srgb


def pack(photo: Photo, capacity: Capacity, label: str, *, keep_layout: bool) -> Stored:
    """`label` names the format in messages. With `keep_layout`, pixels are turned back as stored."""
    height, width = photo.pixels.shape[:2]
    if max(width, height) > capacity.side:
        raise PhotoError(
            f"{width}x{height} pixels is too large for {label}, which stops at {capacity.side} a side; "
            "choose PNG or TIFF"
        )
    metadata, notes = _fit_metadata(photo.metadata, capacity, label)
    if not (keep_layout and capacity.orientation and metadata == photo.metadata):
        photo = replace(photo, orientation=1)
        upright_exif = exif.as_upright(metadata.exif, (width, height))
        metadata = replace(metadata, exif=upright_exif, xmp=xmp.as_upright(metadata.xmp))

    samples, model = photo.pixels, icc.colour_model(metadata.icc)
    grey = capacity.grey and stays_grey(photo)
    if len(metadata.icc) > capacity.icc or model == (icc.RGB if grey else icc.GREY):
        metadata = as_srgb(metadata)
        if photo.colour is not None:
            samples = map_strips(samples, photo.colour.to_srgb)
            notes.append(f"the colours were converted to sRGB, as {label} can't hold their profile")
    if photo.grey:
        samples = to_grey(samples) if grey else to_grey(samples).repeat(3, axis=2)

    if photo.alpha is not None and capacity.alpha:
        alpha = change_depth(photo.alpha, _bits(photo.alpha), _bits(samples))
        samples = np.dstack([samples, alpha])
    elif photo.alpha is not None:
        notes.append(f"alpha was dropped, as {label} can't hold it")
    bits = min(_bits(samples), photo.bits)
    if bits > capacity.bits:
        notes.append(f"{bits} bits were reduced to {capacity.bits}, the most that {label} holds")
        bits = capacity.bits
    if bits == 8:
        samples = change_depth(samples, _bits(samples), 8)

    samples = turn_back(samples, photo.orientation)
    return Stored(
        samples, metadata, photo.orientation, lossless=photo.lossless, notes=tuple(notes), bits=bits
    )


def stays_grey(photo: Photo) -> bool:
    """Whether one channel will do. An RGB profile needs three, unless it can be dropped as sRGB."""
    return photo.grey and (photo.colour is None or icc.colour_model(photo.metadata.icc) == icc.GREY)


def _bits(samples: Samples) -> int:
    return 8 * samples.itemsize


def _fit_metadata(metadata: Metadata, capacity: Capacity, label: str) -> tuple[Metadata, list[str]]:
    blocks = {
        "EXIF": (metadata.exif, capacity.exif),
        "XMP": (metadata.xmp, capacity.xmp),
        "IPTC": (metadata.iptc, capacity.iptc),
    }
    kept = {name: block if len(block) <= limit else b"" for name, (block, limit) in blocks.items()}
    notes = [
        f"{name} was left out, as {label} can't hold {'so much' if limit else 'it'}"
        for name, (block, limit) in blocks.items()
        if len(block) > limit
    ]
    return replace(metadata, exif=kept["EXIF"], xmp=kept["XMP"], iptc=kept["IPTC"]), notes
