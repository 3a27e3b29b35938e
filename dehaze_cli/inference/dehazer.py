"""`Dehazer`: the one path from pixels to dehazed pixels that every command and the Python API share."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from dehaze_cli.checkpoints.format import Model
from dehaze_cli.checkpoints.loading import load_model
from dehaze_cli.errors import DehazeError, PhotoError
from dehaze_cli.formats import MAX_PIXELS
from dehaze_cli.inference import MAX_STRENGTH, tiling
from dehaze_cli.inference.device import resolve_device, within_memory
from dehaze_cli.inference.engines import Engine, make_engine
from dehaze_cli.inference.frames import Enlargement, Frame
from dehaze_cli.networks.scattering import HazeEstimator, remove_haze
from dehaze_cli.photos import ColourSpace, from_pil, to_pil

CUDA_TILE_BATCH = 4


@dataclass(frozen=True)
class Result:
    pixels: NDArray[Any]
    tiles: int


class Dehazer:
    """A loaded model, ready to dehaze any number of images. Threads may share one.

    Args:
        model: A name from `dehaze-cli models`. By default, what `weights` holds, or else `guided`.
        weights: A checkpoint to use instead of the bundled one.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `auto` (the fastest), `torch` (never compiles) or `eager` (plain float32 PyTorch).
        precision: `auto`, `float32`, `bfloat16` or `float16`.
        strength: 0 returns the input, 1 is the model's own result, and up to 1.5 goes further.
        tile: The tile side for `cae` and `msbdn`; 0 runs them on the whole image.

    Raises:
        DehazeError: The arguments name something that doesn't exist or doesn't fit.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        weights: str | os.PathLike[str] | None = None,
        device: str | torch.device = "auto",
        engine: str = "auto",
        *,
        precision: str = "auto",
        strength: float = 1.0,
        tile: int | None = None,
    ) -> None:
        if not 0 <= strength <= MAX_STRENGTH:
            raise DehazeError(f"Strength must be between 0 and {MAX_STRENGTH}, not {strength}.")
        if tile and tile < tiling.MIN_TILE:
            raise DehazeError(
                f"The tile size must be 0 (no tiles) or at least {tiling.MIN_TILE}, not {tile}."
            )
        self.strength, self.tile = strength, tile
        self.device = resolve_device(device)
        self.model = model if isinstance(model, Model) else load_model(model, weights)
        self._engine_kind, self._precision = engine, precision
        self.engine = make_engine(self.model, engine, self.device, precision)

    @overload
    def __call__(self, image: Image.Image) -> Image.Image: ...
    @overload
    def __call__(self, image: NDArray[Any]) -> NDArray[Any]: ...
    def __call__(self, image: Image.Image | NDArray[Any]) -> Image.Image | NDArray[Any]:
        """Dehaze a PIL image, or an HxWx3 RGB array of uint8, uint16 or floats in [0, 1].

        Returns a new image of the same kind, size and type.
        """
        if isinstance(image, Image.Image):
            photo = from_pil(image)
            return to_pil(replace(photo, pixels=self.process(photo.pixels, photo.colour).pixels))
        _check_array(image)
        native = image.astype(image.dtype.newbyteorder("="), copy=False)
        return self.process(native).pixels.astype(image.dtype, copy=False)

    @torch.inference_mode()
    def process(self, pixels: NDArray[Any], colour: ColourSpace | None = None) -> Result:
        """Dehaze upright pixels in the colour space `colour` (sRGB by default)."""
        if self.strength == 0:
            return Result(pixels.copy(), 0)
        frame = Frame(pixels, colour, self.device)
        with within_memory(self.device, "leave out --tile 0" if self.tile == 0 else "free some"):
            if isinstance(self.model.network, HazeEstimator):
                self._invert(frame, self.model.network)
                return Result(frame.result, 1)
            # A 16-bit photo holds finer steps than a half-precision network can pass through.
            exact = pixels.dtype == np.uint16 and self._precision == "auto"
            return Result(frame.result, self._correct(frame, self._float32_engine if exact else self.engine))

    def _invert(self, frame: Frame, network: HazeEstimator) -> None:
        """Estimate the haze on a view, and remove it strip by strip in float32."""
        maps, airlight = self._run(self.engine, frame.view(network.view_size(frame.height, frame.width)))
        enlarged = Enlargement(maps, frame)
        for rows in frame.strips():
            frame.write(rows, remove_haze(frame.read(rows), enlarged[rows], airlight, self.strength))

    def _correct(self, frame: Frame, engine: Engine) -> int:
        """Run a full-resolution network; where a GPU runs out of memory, again with smaller tiles."""

        def run(image: Tensor) -> Tensor:
            return self.model.network.any_size(image, lambda padded: self._run(engine, padded))

        tile, batch = self.tile or tiling.DEFAULT_TILE, CUDA_TILE_BATCH if self.device.type == "cuda" else 1
        small = self.tile is None and frame.height * frame.width <= tiling.WHOLE_PIXELS
        whole = self.tile == 0 or small or max(frame.height, frame.width) <= tile
        while True:
            try:
                if whole:
                    return tiling.correct_whole(frame, run, self.strength)
                return tiling.correct_in_tiles(frame, run, self.strength, tile, batch)
            except torch.OutOfMemoryError:
                if self.tile == 0 or tile // 2 < tiling.MIN_TILE:
                    raise
                whole, tile, batch = False, tile // 2, 1

    def _run(self, engine: Engine, batch: Tensor) -> Any:
        """The engine's output, redone in float32 if half precision overflowed."""
        output = engine(batch)
        parts = output if isinstance(output, tuple) else (output,)
        if all(part.sum().isfinite() for part in parts):
            return output
        if engine.precision == "float32":
            raise PhotoError(
                f"{self.model.name} gave values that are not finite; its weights may be damaged."
            )
        return self._run(self._float32_engine, batch)

    @cached_property
    def _float32_engine(self) -> Engine:
        if self.engine.precision == "float32":
            return self.engine
        return make_engine(self.model, self._engine_kind, self.device, "float32")


def _check_array(image: object) -> None:
    if not isinstance(image, np.ndarray):
        raise PhotoError(f"Expected a PIL image or a NumPy array, not {type(image).__name__}.")
    if image.ndim != 3 or image.shape[2] != 3 or not 0 < image.size <= 3 * MAX_PIXELS:
        raise PhotoError(f"Expected an HxWx3 array of 1 to {MAX_PIXELS:,} pixels, not shape {image.shape}.")
    if image.dtype.str[1:] not in ("u1", "u2", "f2", "f4", "f8"):
        raise PhotoError(f"Expected uint8, uint16 or floats in [0, 1], not {image.dtype}.")
    if image.dtype.kind == "f" and not (image.min() >= 0 and image.max() <= 1):
        raise PhotoError(f"Floats must lie in [0, 1]; these run from {image.min():g} to {image.max():g}.")
