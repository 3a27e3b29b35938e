"""Makes training pairs of real distant haze: python tools/lift_natural_haze.py HAZY_SET OUT

HAZY_SET is the `outdoor-hazy` folder that prepare_outdoor.py writes. A network can tell synthetic haze from
the real kind, and without these pairs it learns to leave the real kind alone. Each target is model-labelled:
the dark channel prior, held back by the photo's depth map and kept out of its sky.

Each photo gives a second pair, under a synthetic veil. Otherwise real haze that fills the frame looks most
like RESIDE's, whose targets keep their natural haze and are never brightened.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import count, repeat
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.datasets.discovery import Sample, find_subsets
from dehaze_cli.datasets.loading import read_layers, to_tensor
from dehaze_cli.datasets.synthesis import Scene, synthesise
from dehaze_cli.machine import allowed_cores

#: The dark channel of land that has no haze, and the share of the rest that is taken away.
CLEAR_FLOOR, SHARE = 0.02, 0.97
MAX_OPTICAL_DEPTH = 1.0
DEPTH_BINS = 8
CLEAREST_VEIL = 0.9


def lift(image: Tensor, depth: Tensor, sky: Tensor) -> Tensor:
    """A 3xHxW photo with less of its haze, given HxW maps."""
    land = sky < 0.2
    radius = max(2, round(min(depth.shape) / 80))
    floor = -F.max_pool2d(-image, 2 * radius + 1, 1, radius)

    # The darkest parts of the far land show the haze's own colour.
    far = land & (depth >= depth[land].quantile(0.7))
    colour = floor[:, far].quantile(0.3, dim=1) + 0.3
    colour[1] = (colour[0] + colour[2]) / 2  # Any more green is foliage, and taking it away leaves purple.
    brightness = image[:, ~land].amax(0).median().clamp(0.7, 1) if (~land).any() else torch.tensor(0.85)
    airlight = (brightness * colour / colour.max())[:, None, None]
    dark = ((floor / airlight).amin(0) - CLEAR_FLOOR).clamp(0, 0.95)
    by_prior = -torch.log1p(-SHARE * dark)

    # Haze only grows with distance, so what is pale and near, such as snow or sand, is not haze.
    edges = depth[land].quantile(torch.linspace(0, 1, DEPTH_BINS + 1))
    bins = [land & (depth >= edges[i]) & (depth <= edges[i + 1]) for i in range(DEPTH_BINS)]
    levels = torch.stack([by_prior[pixels].median() for pixels in bins]).flip(0).cummin(0).values.flip(0)
    centres = (edges[:-1] + edges[1:]) / 2
    by_depth = (-((depth[..., None] - centres) / 0.1).square()).softmax(-1) @ levels

    rough = torch.minimum(by_prior, 1.6 * by_depth).clamp(max=MAX_OPTICAL_DEPTH)
    optical_depth = follow_edges(rough, image, land, 3 * radius) * (1 - sky)
    scene = ((image - airlight) * optical_depth.exp() + airlight).clamp(0, 1)
    # Give back some of the light that went with the haze.
    gain = 0.35 * optical_depth
    return scene * (1 + gain) / (1 + gain * scene)


def follow_edges(values: Tensor, image: Tensor, known: Tensor, radius: int) -> Tensor:
    """A mean over nearby known pixels of like colour."""
    total, weight = torch.zeros_like(values), torch.full_like(values, 1e-9)
    padded = F.pad(torch.cat([image, values[None], known[None]]), (radius,) * 4, "replicate")
    height, width = values.shape
    for top in range(0, 2 * radius + 1, radius // 3):
        for left in range(0, 2 * radius + 1, radius // 3):
            near = padded[:, top : top + height, left : left + width]
            likeness = near[4] * torch.exp(-(near[:3] - image).square().sum(0) / 0.06)
            total, weight = total + likeness * near[3], weight + likeness
    return total / weight


def veil(hazy: Scene, lifted: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The photo under `realistic` haze that reaches its foreground too, and the target for both hazes."""
    while True:
        twin = generator.clone_state()
        hazed = synthesise(hazy, "realistic", generator, artefacts=False)
        if hazed.transmission[hazy.sky < 0.2].max() < CLEAREST_VEIL:
            target = synthesise(hazy._replace(clear=lifted[None]), "realistic", twin, artefacts=False).target
            return hazed.hazy[0], target[0]


def write_pairs(output: Path, seed: int, sample: Sample) -> None:
    layers = read_layers(sample)
    assert layers.depth and layers.sky
    photo, depth, sky = to_tensor(layers.clear) / 255, to_tensor(layers.depth), to_tensor(layers.sky)
    if (sky < 0.2).float().mean() <= 0.1:
        return
    lifted = lift(photo, depth[0], sky[0])
    veiled = veil(Scene(photo[None], depth[None], sky[None]), lifted, torch.Generator().manual_seed(seed))
    for version, pair in enumerate([(photo, lifted), veiled], 1):
        for name, image in zip(("hazy", "clear"), pair, strict=True):
            pixels = image.mul(255).round().clamp(0, 255).byte().permute(1, 2, 0).numpy()
            Image.fromarray(pixels).save(
                output / name / f"{sample.clear.stem}_v{version}.png", compress_level=1
            )


def main(source: Path, output: Path) -> None:
    (subset,) = find_subsets(source)
    for name in ("hazy", "clear"):
        (output / name).mkdir(parents=True)
    with ProcessPoolExecutor(allowed_cores(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        list(pool.map(write_pairs, repeat(output), count(), subset.samples))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
