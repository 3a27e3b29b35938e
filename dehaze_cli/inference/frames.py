"""A photo's pixels as sRGB tensors, a piece at a time, so that no full-size float copy is needed."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dehaze_cli.inference.transfers import download, upload
from dehaze_cli.networks.scattering import resize
from dehaze_cli.photos import ColourSpace

# A CPU strip and its temporaries stay in cache; a GPU wants few, large launches.
STRIP_PIXELS = {"cpu": 1 << 16, "cuda": 1 << 23}

# Decoders hand over read-only arrays, and a Frame never writes to its source.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class Frame:
    """An HxWx3 source array, and the result of the same type that `write` fills."""

    def __init__(self, pixels: NDArray[Any], colour: ColourSpace | None, device: torch.device) -> None:
        self.height, self.width = pixels.shape[:2]
        self.device = device
        self.result = np.empty(pixels.shape, pixels.dtype)
        # NumPy calls a flipped single row or column contiguous, and torch takes no negative stride.
        plain = pixels.flags.c_contiguous and min(pixels.strides) >= 0
        self._source = torch.from_numpy(pixels if plain else pixels.copy())
        self._target = torch.from_numpy(self.result)
        self._colour = colour
        self._white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1

    def scaled(self, scale: float) -> tuple[int, int]:
        return max(1, round(self.height * scale)), max(1, round(self.width * scale))

    def strips(self) -> Iterator[slice]:
        step = max(1, STRIP_PIXELS[self.device.type] // self.width)
        return (slice(top, min(top + step, self.height)) for top in range(0, self.height, step))

    def read(self, rows: slice, columns: slice = slice(None)) -> Tensor:
        """1x3xHxW float32 sRGB. Colours beyond sRGB's gamut lie outside [0, 1]."""
        piece = self._source[rows, columns]
        if self._colour:
            piece = torch.from_numpy(self._colour.to_srgb((piece.float() / self._white).numpy()))
            return upload(piece, self.device).permute(2, 0, 1)[None].contiguous()
        planes = upload(piece, self.device).permute(2, 0, 1)[None]
        return planes.to(torch.float32, memory_format=torch.contiguous_format, copy=True).div_(self._white)

    def write(self, rows: slice, image: Tensor) -> None:
        """Store whole rows, given as `read` returns them. `image` is used as scratch space."""
        piece = image[0].permute(1, 2, 0)
        if self._colour:
            piece = torch.from_numpy(self._colour.from_srgb(download(piece.contiguous()).numpy()))
        piece = piece.clamp_(0, 1)
        if self._white != 1:
            piece = piece.mul_(self._white).round_()
        if piece.is_cuda:
            self._target[rows] = download(piece.to(self._target.dtype))
        else:  # A channel at a time is twice as fast as interleaving all three.
            for channel in range(3):
                self._target[rows, :, channel] = piece[..., channel]

    def view(self, size: tuple[int, int]) -> Tensor:
        """The whole frame resized to `size`, in [0, 1]."""
        if self.device.type != "cpu":  # It spares an upload, and CUDA's resize refuses large factors.
            on_cpu = Frame(self._source.numpy(), self._colour, torch.device("cpu"))
            return upload(on_cpu.view(size), self.device)
        if self._source.dtype == torch.uint8:
            small = resize(self._source[None].permute(0, 3, 1, 2), size)[0].permute(1, 2, 0).numpy()
            return Frame(small, self._colour, self.device).read(slice(None)).clamp_(0, 1)
        return self.resize_in_strips(self.read, size).clamp_(0, 1)

    def resize_in_strips(self, read: Callable[[slice], Tensor], size: tuple[int, int]) -> Tensor:
        """Resize an image as large as this frame, of which `read` gives a few rows at a time."""
        narrow = [resize(read(rows), (rows.stop - rows.start, size[1])) for rows in self.strips()]
        return resize(torch.cat(narrow, 2), size)


class Enlargement:
    """1xCxhxw maps enlarged bilinearly to a frame's size, of which only the rows asked for are computed."""

    def __init__(self, maps: Tensor, frame: Frame) -> None:
        self._maps = maps[0]
        self._width = frame.width
        count = maps.shape[2]
        centres = (torch.arange(frame.height, dtype=torch.float64) + 0.5) * (count / frame.height) - 0.5
        self._centres = centres.clamp(0, count - 1).float()
        self._wide, self._first = maps[0, :, :0], 0

    def __getitem__(self, rows: slice) -> Tensor:
        centres = self._centres[rows]
        first, stop = int(centres[0]), int(centres[-1].ceil()) + 1
        # Strips that follow each other mostly lie between the same rows of the maps.
        if (first, stop - first) != (self._first, self._wide.shape[1]):
            near = self._maps[None, :, first:stop].contiguous()
            self._wide, self._first = resize(near, (stop - first, self._width))[0], first
        weights = torch.relu(1 - (centres[:, None] - torch.arange(first, stop)).abs())
        return (upload(weights, self._wide.device) @ self._wide)[None]
