"""The samples of a Pillow image, whatever its mode."""

import numpy as np
from PIL import Image

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos.samples import Samples


def samples_of(image: Image.Image) -> Samples:
    """Grey, RGB or CMYK samples, with any kind of transparency as a last channel."""
    if image.mode == "F":
        raise PhotoError("floating-point images are not supported; convert to 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's own conversions clip these modes to white.
        values = np.atleast_3d(np.asarray(image))
        if values.min() < 0 or values.max() > 65535:
            raise PhotoError("32-bit images are not supported; convert to 8 or 16 bits")
        return values.astype(np.uint16)
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" if image.has_transparency_data else ""
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
