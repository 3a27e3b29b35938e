"""The ways in which papers score a result. Free of torch, so that `--help` can list them."""

from dataclasses import dataclass
from typing import Literal

Window = Literal["gaussian", "gaussian-padded", "box"]


@dataclass(frozen=True)
class Protocol:
    description: str
    window: Window = "gaussian"
    #: Whether results are rounded to the input's bit depth, as a saved file is.
    rounded: bool = True
    #: SSIM is taken after average pooling by round(min(H, W) / 256).
    pooled: bool = False
    luma: bool = False


PROTOCOLS = {
    "default": Protocol("RGB as saved to PNG; SSIM with an 11x11 Gaussian, valid region"),
    "msbdn": Protocol("unrounded RGB; SSIM with an 11x11 Gaussian, zero padding", "gaussian-padded", False),
    "skimage": Protocol("RGB as saved to PNG; SSIM with a 7x7 box", "box"),
    "dehazeformer": Protocol(
        "unrounded RGB; SSIM with an 11x11 Gaussian after pooling to about 256 px", rounded=False, pooled=True
    ),
    "y": Protocol("BT.601 Y channel as saved to PNG; SSIM with an 11x11 Gaussian, valid region", luma=True),
}
