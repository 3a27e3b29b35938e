"""Conversion between an RGB colour space and extended sRGB."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dehaze_cli.photos.samples import Floats

# A pure power has infinite gain at black, which would turn float32 rounding into visible error on the way
# back. No curve is flatter than this; an 8-bit sRGB value moves by less than half a step for it.
_LEAST_SLOPE = 1 / 128


class Curve(Protocol):
    """A strictly increasing transfer function between coded values and linear light."""

    def decode(self, coded: Floats) -> Floats: ...

    def encode(self, light: Floats) -> Floats: ...


@dataclass(frozen=True)
class PowerCurve:
    """((x + offset) / (1 + offset)) ** gamma, straight below `knee`, and mirrored below zero."""

    gamma: float
    offset: float
    knee: float

    @classmethod
    def pure(cls, gamma: float) -> "PowerCurve":
        knee = _LEAST_SLOPE ** (1 / (gamma - 1)) if gamma > 1 else 0
        return cls(gamma, 0.0, max(knee, 1e-6))

    @property
    def _slope(self) -> float:
        return float(((self.knee + self.offset) / (1 + self.offset)) ** self.gamma / self.knee)

    def decode(self, coded: Floats) -> Floats:
        light = np.abs(coded)
        straight = light < self.knee
        # Powers of zero take a slow path, and the straight part is overwritten anyway.
        np.maximum(light, self.knee, out=light)
        light += self.offset
        light *= 1 / (1 + self.offset)
        light **= self.gamma
        np.copysign(light, coded, out=light)
        np.multiply(coded, self._slope, out=light, where=straight)
        return light

    def encode(self, light: Floats) -> Floats:
        coded = np.abs(light)
        straight = coded < self.knee * self._slope
        np.maximum(coded, self.knee * self._slope, out=coded)
        coded **= 1 / self.gamma
        coded *= 1 + self.offset
        coded -= self.offset
        np.copysign(coded, light, out=coded)
        np.multiply(light, 1 / self._slope, out=coded, where=straight)
        return coded


class TableCurve:
    """Straight lines between the light at evenly spaced coded values from 0 to 1."""

    def __init__(self, light: NDArray[np.float64]) -> None:
        self._coded = np.linspace(0, 1, len(light))
        ramp = self._coded * _LEAST_SLOPE
        self._light = np.maximum.accumulate(light - ramp) + ramp

    def decode(self, coded: Floats) -> Floats:
        return np.interp(coded, self._coded, self._light).astype(np.float32)

    def encode(self, light: Floats) -> Floats:
        return np.interp(light, self._light, self._coded).astype(np.float32)


SRGB_CURVE = PowerCurve(2.4, 0.055, 0.04045)


def close_to_srgb(curve: Curve) -> bool:
    """Whether taking this curve for sRGB's is wrong by less than one 8-bit step."""
    coded = np.linspace(0, 1, 256, dtype=np.float32)
    return bool(np.abs(SRGB_CURVE.encode(curve.decode(coded)) - coded).max() < 1 / 255)


class ColourSpace:
    """An RGB space other than sRGB.

    Both conversions take and return float32 arrays of shape (..., 3) and leave their argument alone. sRGB
    values are not clipped, so that colours outside its gamut survive: a round trip is exact to 1e-4.
    """

    def __init__(self, curves: tuple[Curve, Curve, Curve], matrix: NDArray[np.float64]) -> None:
        """`matrix` takes this space's linear light to sRGB's."""
        self._curves = curves
        self._shared_curve = curves[0] == curves[1] == curves[2]
        self._forward = matrix.T.astype(np.float32, order="C")
        self._backward = np.linalg.inv(matrix).T.astype(np.float32, order="C")

    def to_srgb(self, values: Floats) -> Floats:
        coded = values.reshape(-1, 3)
        if self._shared_curve:
            light = self._curves[0].decode(coded)
        else:
            light = np.stack([curve.decode(coded[:, i]) for i, curve in enumerate(self._curves)], axis=1)
        return SRGB_CURVE.encode(light @ self._forward).reshape(values.shape)

    def from_srgb(self, values: Floats) -> Floats:
        light = SRGB_CURVE.decode(values.reshape(-1, 3)) @ self._backward
        if self._shared_curve:
            coded = self._curves[0].encode(light)
        else:
            coded = np.stack([curve.encode(light[:, i]) for i, curve in enumerate(self._curves)], axis=1)
        return coded.reshape(values.shape)
