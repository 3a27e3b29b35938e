"""The colour space that an ICC matrix/TRC or grey profile describes (ICC.1:2022)."""

import struct
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dehaze_cli.photos.colour import SRGB_CURVE, ColourSpace, Curve, PowerCurve, TableCurve, close_to_srgb

GREY, RGB, CMYK = b"GRAY", b"RGB ", b"CMYK"

# Adapted to D50, as a profile's colorants are.
_SRGB_TO_XYZ = np.array(
    [[0.436065, 0.385147, 0.143066], [0.222488, 0.716873, 0.060608], [0.013916, 0.097076, 0.714096]]
)


def colour_model(profile: bytes) -> bytes:
    """GREY, RGB or CMYK, for a profile that describes such samples."""
    return profile[16:20]


@lru_cache(maxsize=8)
def colour_space(profile: bytes) -> ColourSpace | None:
    """None for a profile as good as sRGB. ValueError for one that is damaged or has only look-up tables."""
    try:
        with np.errstate(all="raise", under="ignore"):
            return _parse(profile)
    except (struct.error, LookupError, ArithmeticError) as error:
        raise ValueError("not a usable matrix profile") from error


def _parse(profile: bytes) -> ColourSpace | None:
    (count,) = struct.unpack_from(">I", profile, 128)
    table = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * min(count, 100)])
    tags = {name: profile[start : start + length] for name, start, length in table}
    if colour_model(profile) == GREY:
        names, matrix = [b"kTRC"] * 3, np.eye(3)
    else:
        names = [b"rTRC", b"gTRC", b"bTRC"]
        colorants = [struct.unpack_from(">3i", tags[name], 8) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
        matrix = np.linalg.inv(_SRGB_TO_XYZ) @ np.transpose(colorants)
        # White stays exactly white, whatever the rounding in the profile.
        matrix /= matrix.sum(axis=1, keepdims=True)
        if np.linalg.cond(matrix) > 100:
            raise ValueError("the primaries span no gamut")
    curves = {tag: _curve(tag) for tag in {tags[name] for name in names}}
    red, green, blue = (curves[tags[name]] for name in names)
    if red == green == blue == SRGB_CURVE and np.allclose(matrix, np.eye(3), atol=0.003):
        return None
    return ColourSpace((red, green, blue), matrix)


def _curve(tag: bytes) -> Curve:
    curve = {b"curv": _sampled_curve, b"para": _parametric_curve}[tag[:4]](tag)
    return SRGB_CURVE if close_to_srgb(curve) else curve


def _sampled_curve(tag: bytes) -> Curve:
    (count,) = struct.unpack_from(">I", tag, 8)
    values = np.frombuffer(tag, ">u2", count, 12)
    if count > 1:
        return _table(values / 65535)
    return PowerCurve.pure(_gamma(int(values[0]) / 256) if count else 1.0)


def _parametric_curve(tag: bytes) -> Curve:
    (kind,) = struct.unpack_from(">H", tag, 8)
    numbers = [value / 65536 for value in struct.unpack_from(f">{(1, 3, 4, 5, 7)[kind]}i", tag, 12)]
    gamma = _gamma(numbers[0])
    if kind == 0:
        return PowerCurve.pure(gamma)
    a, b, c, d, e, f = [*numbers[1:], 0, 0, 0, 0][:6]
    if kind in (1, 2):
        c, d, e, f = 0, 0, c, c
    if e == f == 0 and a > 0 and b >= 0 and 0.001 < d < 1 and abs(a + b - 1) < 1e-3:
        joined = abs((a * d + b) ** gamma - c * d) < 1e-4
        if joined and c > 0.01:
            return PowerCurve(gamma, b / a, d)
    x = np.linspace(0, 1, 1024)
    return _table(np.where(x >= d, np.maximum(a * x + b, 0) ** gamma + e, c * x + f))


def _gamma(value: float) -> float:
    if not 0.3 <= value <= 5:
        raise ValueError("no display has such a gamma")
    return value


def _table(light: NDArray[np.float64]) -> Curve:
    if light[-1] - light[0] < 0.5:
        raise ValueError("the curve doesn't rise from black to white")
    return TableCurve(light.clip(0, 1))
