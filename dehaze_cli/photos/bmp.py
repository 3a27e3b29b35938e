"""BMP. Pillow reads its many variants; imagecodecs writes, since Pillow's files lose alpha."""

from typing import BinaryIO

import numpy as np
from imagecodecs import bmp_encode
from PIL.BmpImagePlugin import BmpImageFile

from dehaze_cli.photos.codec import Capacity, Stored
from dehaze_cli.photos.photo import Metadata
from dehaze_cli.photos.pil_samples import samples_of
from dehaze_cli.photos.samples import squeeze

CAPACITY = Capacity(orientation=False, icc=0, exif=0, xmp=0)


def size(file: BinaryIO) -> tuple[int, int]:
    return BmpImageFile(file).size


def decode(file: BinaryIO) -> Stored:
    image = BmpImageFile(file)
    samples = samples_of(image)
    # BMP stores grey as a palette, which Pillow doesn't always recognise.
    if image.mode == "P" and (samples == samples[..., :1]).all():
        samples = samples[..., :1].copy()
    return Stored(samples, Metadata(dpi=image.info.get("dpi")), lossless=True)


def encode(image: Stored, quality: int | None) -> bytes:
    samples = image.samples
    if samples.shape[2] == 2:
        # BMP has no grey with alpha.
        samples = np.take(samples, [0, 0, 0, 1], axis=2)
    dpi = image.metadata.dpi[0] if image.metadata.dpi else 96
    return bytes(bmp_encode(squeeze(samples), ppm=round(dpi / 0.0254)))
