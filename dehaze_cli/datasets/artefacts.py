"""JPEG's losses as tensor operations, so that synthesis never leaves its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))


def jpeg(image: Tensor, quality: Tensor) -> Tensor:
    """Compress and decode `image` with 4:2:0 chroma, at a `quality` (Nx1x1x1) of 50 to 100.

    The step sizes grow linearly with frequency, close to the standard's example tables.
    """
    height, width = image.shape[-2:]
    to_ycbcr = image.new_tensor(_TO_YCBCR)
    padded = F.pad(image, (0, -width % 16, 0, -height % 16), "replicate")
    luma, chroma = torch.einsum("oc,nchw->nohw", to_ycbcr, padded).split((1, 2), 1)

    index = torch.arange(8, device=image.device)
    frequency, scale = index[:, None] + index, (2 - quality / 50)[..., None, None]
    luma = _quantise(luma, scale * (9 * frequency - 6).clamp(13, 110))
    chroma = _quantise(F.avg_pool2d(chroma, 2), scale * (18 * frequency - 6).clamp(17, 99))

    planes = torch.cat([luma, F.interpolate(chroma, scale_factor=2.0, mode="bilinear")], 1)
    return torch.einsum("oc,nchw->nohw", to_ycbcr.inverse(), planes)[..., :height, :width]


def _quantise(planes: Tensor, steps: Tensor) -> Tensor:
    """Round each 8x8 block's cosine transform to `steps`, which are in 8-bit levels."""
    index = torch.arange(8.0, device=planes.device)
    basis = torch.cos(math.pi / 8 * index[:, None] * (index + 0.5)) / 2
    basis[0] /= math.sqrt(2)
    steps = steps.clamp(min=1) / 255
    blocks = planes.unfold(2, 8, 8).unfold(3, 8, 8)
    rounded = (basis @ blocks @ basis.T / steps).round() * steps
    return (basis.T @ rounded @ basis).transpose(3, 4).reshape(planes.shape)
