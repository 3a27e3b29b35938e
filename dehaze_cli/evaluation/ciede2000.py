"""The CIEDE2000 colour difference (CIE 142-2001)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Linear sRGB to XYZ, each row over its D65 white.
_TO_XYZ = np.array(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_XYZ = (_TO_XYZ / np.array([[0.95047], [1], [1.08883]])).astype(np.float32)
CHUNK_PIXELS = 1 << 15

Array = NDArray[Any]


def ciede2000(result: Array, reference: Array) -> float:
    """The mean difference between two HxWx3 float sRGB images in [0, 1]. Lower is better."""
    first, second = result.reshape(-1, 3), reference.reshape(-1, 3)
    chunks = (slice(start, start + CHUNK_PIXELS) for start in range(0, len(first), CHUNK_PIXELS))
    return sum(float(lab_difference(_lab(first[c]), _lab(second[c])).sum()) for c in chunks) / len(first)


def _lab(srgb: Array) -> Array:
    xyz = _TO_XYZ @ np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92).T
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * (29 / 6) ** 2 / 3 + 4 / 29)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def lab_difference(first: Array, second: Array) -> Array:
    """The difference of each pair of colours in two 3xN arrays of L*, a* and b*."""
    lightness, a, b = np.stack([first, second], 1)
    a = a * (1.5 - 0.5 * _vividness(np.hypot(a, b).mean(0)))
    chroma, hue = np.hypot(a, b), np.arctan2(b, a)

    # The short way round the hue circle. A grey's hue is arbitrary, but then the hue term is zero.
    turn = (hue[1] - hue[0] + math.pi) % math.tau - math.pi
    mean_hue, mean_chroma = (hue[0] + turn / 2) % math.tau, chroma.mean(0)
    ripple = 1 + sum(
        weight * np.cos(order * mean_hue + math.radians(phase))
        for order, (weight, phase) in enumerate(((-0.17, -30), (0.24, 0), (0.32, 6), (-0.2, -63)), 1)
    )
    from_middle = (lightness.mean(0) - 50) ** 2

    d_lightness = (lightness[1] - lightness[0]) / (1 + 0.015 * from_middle / np.sqrt(20 + from_middle))
    d_chroma = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    d_hue = 2 * np.sqrt(chroma[0] * chroma[1]) * np.sin(turn / 2) / (1 + 0.015 * mean_chroma * ripple)
    blue = math.radians(60) * np.exp(-(((np.degrees(mean_hue) - 275) / 25) ** 2))
    rotation = -2 * _vividness(mean_chroma) * np.sin(blue)
    difference: Array = np.sqrt(d_lightness**2 + d_chroma**2 + d_hue**2 + rotation * d_chroma * d_hue)
    return difference


def _vividness(chroma: Array) -> Array:
    vividness: Array = np.sqrt(chroma**7 / (chroma**7 + 25.0**7))
    return vividness
