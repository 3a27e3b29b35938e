"""From an image as stored to a Photo: upright, RGB, with alpha set aside and colour understood."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from dehaze_cli.photos import exif, icc, xmp
from dehaze_cli.photos.codec import Stored
from dehaze_cli.photos.colour import ColourSpace
from dehaze_cli.photos.photo import Metadata, Photo
from dehaze_cli.photos.samples import Samples, map_strips, turn_upright


def unpack(image: Stored, format_name: str, name: str) -> Photo:
    samples = turn_upright(image.samples, image.orientation)
    channels = 4 if image.cmyk else 1 if samples.shape[2] < 3 else 3
    alpha = samples[..., channels].copy() if samples.shape[2] > channels else None
    metadata = replace(
        image.metadata,
        exif=exif.without_thumbnail(image.metadata.exif),
        xmp=xmp.without_stale_parts(image.metadata.xmp),
        dpi=_plausible(image.metadata.dpi or exif.dpi(image.metadata.exif)),
    )
    pixels, colour, metadata, notes = _interpret_colour(samples[..., :channels], metadata)
    return Photo(
        pixels=np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels),
        format=format_name,
        colour=colour,
        alpha=alpha,
        grey=channels == 1,
        lossless=image.lossless,
        bits=image.bits if image.bits > 8 else 16,
        orientation=image.orientation,
        metadata=metadata,
        notes=image.notes + notes,
        name=name,
    )


def as_srgb(metadata: Metadata) -> Metadata:
    """Without any claim about colour, for pixels that are now plain sRGB."""
    return replace(
        metadata, icc=b"", png_colour=(), exif=exif.as_srgb(metadata.exif), xmp=xmp.as_srgb(metadata.xmp)
    )


def _plausible(dpi: tuple[float, float] | None) -> tuple[float, float] | None:
    """Files write zero for "unknown", and JPEG holds no more than 16 bits."""
    return (float(dpi[0]), float(dpi[1])) if dpi and all(1 <= value <= 65_535 for value in dpi) else None


def _interpret_colour(
    samples: Samples, metadata: Metadata
) -> tuple[Samples, ColourSpace | None, Metadata, tuple[str, ...]]:
    profile, channels = metadata.icc, samples.shape[2]
    models = {1: (icc.GREY, icc.RGB), 3: (icc.RGB,), 4: (icc.CMYK,)}[channels]
    fits = icc.colour_model(profile) in models
    if channels < 4 and not profile:
        return samples, None, metadata, ()
    if channels < 4 and fits:
        with suppress(ValueError):
            return samples, icc.colour_space(profile), metadata, ()

    converted = None
    if fits:
        from dehaze_cli.photos.cms import convert_to_srgb

        is_rgb = icc.colour_model(profile) == icc.RGB
        converted = convert_to_srgb(samples.repeat(3, 2) if is_rgb and channels == 1 else samples, profile)
    notes = []
    if profile and converted is None:
        notes.append("the colour profile is damaged or made for other pixels, and was left out")
    if channels == 4:
        notes.append("CMYK was converted to RGB")
        if converted is None:
            converted = map_strips(samples, lambda ink: (1 - ink[..., :3]) * (1 - ink[..., 3:]))
    elif converted is not None:
        notes.append("the colours were converted to sRGB from a look-up-table profile")
    return samples if converted is None else converted, None, as_srgb(metadata), tuple(notes)
