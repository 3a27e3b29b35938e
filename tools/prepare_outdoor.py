"""Give clear outdoor photos a model-labelled relative depth and sky mask, for haze synthesis.

    python tools/prepare_outdoor.py TRAIN_DIR OUT_DIR

TRAIN_DIR holds indoor/clear (JPEG), indoor/depth (8-bit PNG, larger is farther) and outdoor/clear (JPEG).
Linear heads on DINOv2's patch tokens give the labels. They are plausible, not measured, and are fitted on
the whole collection, which must be large and varied. Each photo goes to OUT_DIR/outdoor, or to
OUT_DIR/outdoor-hazy if its distant land seems to hold natural haze, as:

    clear/NAME.jpg  a copy of the photo
    depth/NAME.png  0 at the nearest land, 255 at the farthest and in the sky
    sky/NAME.png    a soft mask, 255 in the sky

Needs `pip install transformers`, and downloads facebook/dinov2-small from the Hugging Face hub.
OUT_DIR/cache keeps the tokens (0.9 MB a photo); delete it afterwards, or when a photo changes.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from transformers import AutoModel

GRID = 20  # DINOv2 patches a side, 14 px each
LAYERS = (3, 8, 12)
INDOOR_STEP = 4  # neighbouring indoor frames often show one room
HAZY_ABOVE = 0.2  # chosen by a model from contact sheets, erring towards hazy
ROWS = torch.linspace(0, 1, GRID)[:, None]  # 0 at the top of the frame


def load(path: Path, side: int | None = None, mode: str = "RGB") -> Tensor:
    """Read an image as (C, H, W) in 0..1, squashed to a square if `side` is given."""
    with Image.open(path) as file:
        image = file.convert(mode)
    if side:
        image = image.resize((side, side), Image.Resampling.BICUBIC)
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1) / 255


@torch.no_grad()
def patch_tokens(paths: list[Path], cache: Path) -> Tensor:
    """Return DINOv2's tokens as (photo, GRID, GRID, feature), computed once and kept in `cache`."""
    names = [path.name for path in paths]
    if cache.exists() and (saved := torch.load(cache, mmap=True))["names"] == names:
        return torch.as_tensor(saved["tokens"])
    model = AutoModel.from_pretrained("facebook/dinov2-small").to(torch.bfloat16).eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    tokens = torch.empty(len(paths), GRID, GRID, 384 * len(LAYERS), dtype=torch.bfloat16)
    for start in range(0, len(paths), 4):
        batch = torch.stack([load(path, 14 * GRID) for path in paths[start : start + 4]])
        states = model(((batch - mean) / std).bfloat16(), output_hidden_states=True).hidden_states
        layers = [F.layer_norm(states[layer][:, 1:], (384,)) for layer in LAYERS]
        tokens[start : start + 4] = torch.cat(layers, -1).unflatten(1, (GRID, GRID))
        if start % 100 == 0:
            print(f"{cache.stem}: {start}/{len(paths)}", flush=True)
    cache.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"names": names, "tokens": tokens}, cache)
    return tokens


def ridge(tokens: Tensor, target: Tensor, weight: Tensor, penalty: float) -> Tensor:
    """Fit a linear head (bias last) on a random sample of patches, drawn in proportion to `weight`."""
    seeded = torch.Generator().manual_seed(0)
    picks = torch.multinomial(weight.flatten().float(), 60_000, replacement=True, generator=seeded)
    x = F.pad(tokens.flatten(0, 2)[picks].float(), (0, 1), value=1.0)
    gram = x.T @ x / len(x) + penalty * torch.eye(x.shape[1])
    return torch.as_tensor(torch.linalg.solve(gram, x.T @ target.flatten()[picks].float() / len(x)))


def predict(tokens: Tensor, head: Tensor) -> Tensor:
    return torch.cat([chunk.float() @ head[:-1] + head[-1] for chunk in tokens.split(8)])


def indoor_depth_head(train: Path, cache: Path) -> Tensor:
    """Fit a head to the indoor frames' log depth, centred on each frame's mean."""
    paths = sorted((train / "indoor/clear").glob("*.jpg"))[::INDOOR_STEP]
    depth = torch.cat([load(train / "indoor/depth" / f"{path.stem}.png", GRID, "L") for path in paths])
    depth = depth.clamp_min(0.02).log()
    depth -= depth.mean((1, 2), keepdim=True)
    return ridge(patch_tokens(paths, cache), depth, torch.ones_like(depth), 0.05)


def find_sky(tokens: Tensor, thumbs: Tensor) -> Tensor:
    """Score each patch from 0 (land) to 1 (sky), self-trained from cautious colour and texture labels."""
    red, green, blue = F.adaptive_avg_pool2d(thumbs, GRID).unbind(1)
    grey = thumbs.mean(1)
    rough = F.adaptive_avg_pool2d((grey - F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs(), GRID)
    bright = (red + green + blue > 1.9) | ((blue > red + 0.1) & (blue > green) & (blue > 0.5))
    sky = (bright & (rough < 0.008) & (green < red.maximum(blue) + 0.01)).cummin(1).values & (ROWS < 0.4)
    sky &= sky.sum((1, 2), keepdim=True) > 20
    dull = (blue < 0.35) & (green > blue) & (rough > 0.006)
    land = ((ROWS > 0.75) | dull | (rough > 0.04)) & ~sky
    for _ in range(3):
        # Land high in the frame and sky low in it count for more, or the head would learn position.
        weight = sky * (0.5 + 2 * ROWS) / sky.sum() + 2 * land * (1.5 - ROWS) / land.sum()
        score = predict(tokens, ridge(tokens, sky, weight, 0.05))
        sky, land = (score > 0.6) & (ROWS < 0.75), (score < 0.3) | (ROWS > 0.9)
    return score


def find_subjects(tokens: Tensor, sky_score: Tensor) -> Tensor:
    """Score each patch from 0 to 1 for being like the centre of a close-up (a photo without sky)."""
    radius = torch.hypot(ROWS - 0.5, ROWS.T - 0.5)
    close_up = (sky_score > 0.6).sum((1, 2), keepdim=True) < 4
    subject = close_up & (radius < 0.2)
    weight = 4.0 * subject + close_up * (radius > 0.45) + 0.2 * ~close_up
    last = tokens[..., -384:]
    return ((predict(last, ridge(last, subject, weight, 1.0)) - 0.3) / 0.4).clamp(0, 1)


def resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps[None], size, mode="bilinear", antialias=True)[0]


def bilateral(maps: Tensor, guide: Tensor, step: int, sigma: float) -> Tensor:
    """Enlarge `maps` to the guide's size and average over 5x5 taps, `step` apart, of similar colour."""
    height, width = guide.shape[1:]
    padded = F.pad(torch.cat([guide, resize(maps, (height, width))]), (2 * step,) * 4, mode="replicate")
    total, mass = torch.zeros(len(maps), height, width), torch.zeros(height, width)
    for y in range(0, 5 * step, step):
        for x in range(0, 5 * step, step):
            tap = padded[:, y : y + height, x : x + width]
            weight = (tap[:3] - guide).square_().sum(0).add_(sigma**2).pow_(-2)
            total.addcmul_(tap[3:], weight)
            mass += weight
    return total / mass


def refine(photo: Tensor, log_depth: Tensor, sky_score: Tensor) -> tuple[Tensor, Tensor]:
    """Turn one photo's patch scores into land depth and a sky mask, both 0..1, that follow its edges."""
    small, medium = resize(photo, (80, 80)), resize(photo, (160, 160))
    sky = bilateral(((sky_score[None] - 0.55) * 2).clamp(-0.5, 0.5), small, 2, 0.05)
    sky = (bilateral(sky, small, 3, 0.04) * 12).sigmoid()
    # Depth is averaged over land alone, so that the sky's values do not bleed across the skyline.
    weight = (0.8 - sky_score).clamp(0.01, 0.6) ** 2
    pair = bilateral(torch.stack([log_depth * weight, weight]), small, 2, 0.08)
    maps = bilateral(torch.cat([pair[:1] / pair[1:], sky]), medium, 2, 0.08)
    depth, sky = bilateral(maps, photo, max(2, max(photo.shape) // 160), 0.08)
    sky = ((sky - 0.5) * 2 + 0.5).clamp(0, 1)
    depth = depth.exp()
    land = depth[::2, ::2][sky[::2, ::2] < 0.5]
    near, far = (land if len(land) > 50 else depth).quantile(torch.tensor([0.005, 0.995]))
    return ((depth - near) / (far - near + 1e-6)).clamp(0, 1), sky


def haze_level(thumb: Tensor, log_depth: Tensor, sky_score: Tensor) -> Tensor:
    """Measure how far the shadows of the distant land are lifted, relative to the photo's highlights."""
    floor = -F.adaptive_max_pool2d(-thumb, GRID)
    veil = (floor.amin(0) + floor[2]) / 2  # the dark channel, and blue for aerial perspective
    land = sky_score < 0.6
    if land.sum() < 10:
        return torch.tensor(1.0)
    far = land & (log_depth >= log_depth[land].quantile(0.75))
    return veil[far].quantile(0.4) / thumb.amax(0).quantile(0.98).clamp_min(0.3)


def find_haze(tokens: Tensor, thumbs: Tensor, log_depth: Tensor, sky_score: Tensor) -> Tensor:
    """Score each photo for natural haze; bright far surfaces count only if the scene looks like a vista."""
    level = torch.stack([haze_level(*one) for one in zip(thumbs, log_depth, sky_score, strict=True)])
    # The first principal component of the photos' mean tokens parts landscapes from buildings and close-ups.
    scenes = tokens[..., -384:].mean((1, 2)).float()
    scenes -= scenes.mean(0)
    axis = torch.linalg.svd(scenes, full_matrices=False).U[:, 0]
    axis = axis * (axis @ sky_score.mean((1, 2))).sign() / axis.std()
    return torch.as_tensor(level * (0.3 + 0.7 * (4 * axis + 2).sigmoid()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path, metavar="TRAIN_DIR")
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    args = parser.parse_args()
    paths = sorted((args.train / "outdoor/clear").glob("*.jpg"))
    if not paths:
        parser.error(f"no .jpg photos in {args.train / 'outdoor/clear'}")
    if any((args.out / name).exists() for name in ("outdoor", "outdoor-hazy")):
        parser.error(f"{args.out} already holds outdoor or outdoor-hazy; remove them first")

    tokens = patch_tokens(paths, args.out / "cache/outdoor.pt")
    thumbs = torch.stack([load(path, 4 * GRID) for path in paths])
    log_depth = predict(tokens, indoor_depth_head(args.train, args.out / "cache/indoor.pt"))
    sky_score = find_sky(tokens, thumbs)
    # The indoor head puts animals and people too far away; lower in the frame is also usually nearer.
    log_depth -= 0.55 * find_subjects(tokens, sky_score) + 0.3 * ROWS
    hazy = find_haze(tokens, thumbs, log_depth, sky_score) > HAZY_ABOVE

    for index, path in enumerate(paths):
        folder = args.out / ("outdoor-hazy" if hazy[index] else "outdoor")
        for kind in ("clear", "depth", "sky"):
            (folder / kind).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / "clear" / path.name)
        depth, sky = refine(load(path), log_depth[index], sky_score[index])
        for kind, values in (("depth", depth + (1 - depth) * sky), ("sky", sky)):
            Image.fromarray((values * 255).round().byte().numpy()).save(folder / kind / f"{path.stem}.png")
    print(f"outdoor: {int((~hazy).sum())}, outdoor-hazy: {int(hazy.sum())}")


if __name__ == "__main__":
    main()
