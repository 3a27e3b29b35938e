"""Times whole `dehaze-cli` processes beside their yardsticks: python tools/time_commands.py

The photos are made from `examples`, enlarged and given grain. Each ratio is of the best of three runs.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.jpg"))
PILLOW = """
import pathlib, sys
from PIL import Image
for path in pathlib.Path(sys.argv[1]).iterdir():
    Image.open(path).save(pathlib.Path(sys.argv[2]) / path.name, quality=95)
"""


def make_photos(folder: Path, sizes: Sequence[tuple[int, int]]) -> Path:
    folder.mkdir()
    grain = np.random.default_rng(0).integers(-4, 5, (4000, 6000, 1), np.int16)
    for number, (width, height) in enumerate(sizes):
        scene = np.asarray(Image.open(EXAMPLES[number % len(EXAMPLES)]).resize((width, height)))
        pixels = (scene + grain[:height, :width]).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=95)
    return folder


def seconds(*arguments: object, runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def main(root: Path) -> None:
    def dehaze(photos: Path, *options: str) -> float:
        return seconds("-m", "dehaze_cli", "dehaze", photos, "-o", root / "out", "--overwrite", *options)

    def compare(work: str, ours: float, yardstick: str, theirs: float) -> None:
        print(f"{work}: {ours:.2f} s; {yardstick}: {theirs:.2f} s; ratio {ours / theirs:.2f}", flush=True)

    print(f"--help: {seconds('-m', 'dehaze_cli', '--help'):.2f} s")
    small = make_photos(root / "small", [(620, 460)])
    compare("One small photo", dehaze(small), "import torch", seconds("-c", "import torch"))
    large = make_photos(root / "large", [(6000, 4000)] * 24)
    compare("24 JPEGs of 24 MP", dehaze(large), "Pillow", seconds("-c", PILLOW, large, root / "out"))

    widths = np.random.default_rng(0).integers(240, 480, 200).tolist()
    mixed = make_photos(root / "mixed", [(width, 120_000 // width) for width in widths])
    same = make_photos(root / "same", [(400, 300)] * 200)
    for model in ("guided", "cae"):
        compare(
            f"200 mixed sizes, {model}", dehaze(mixed, "-m", model), "one size", dehaze(same, "-m", model)
        )
    time_the_rest(root, same)


def time_the_rest(root: Path, small_photos: Path) -> None:
    """Work that has no yardstick, run once."""

    def show(work: str, *arguments: object) -> None:
        print(f"{work}: {seconds('-m', 'dehaze_cli', *arguments, runs=1):.1f} s", flush=True)

    show("synth, 200 pairs", "synth", small_photos, "-o", root / "pairs")
    show("eval, 200 pairs", "eval", root / "pairs")
    jpeg, tiff = root / "large" / "0.jpg", root / "deep.tif"
    tifffile.imwrite(tiff, np.asarray(Image.open(jpeg)) * np.uint16(257))
    show("24 MP JPEG to PNG", "dehaze", jpeg, "-o", root / "out.png")
    show("24 MP 16-bit TIFF", "dehaze", tiff, "-o", root / "out.tif")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
