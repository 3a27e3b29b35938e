"""Writes pairs with synthetic haze to disk, for `synth`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from zlib import Z_RLE

import imageio.v3 as imageio

from dehaze_cli.datasets.discovery import find_references
from dehaze_cli.errors import DatasetError, DehazeError, OutputError
from dehaze_cli.files import write_atomically
from dehaze_cli.training.pairs import make_pair
from dehaze_cli.training.split import Item, items_of, require_named_folders
from dehaze_cli.workers import map_in_order

#: `synth` reduces larger photos to this side, and makes this many pairs at once, which bounds its memory.
MAX_WRITTEN_SIDE, MAX_WRITERS = 4096, 2


def plan_pairs(data: Path, output: Path, hazes: tuple[str, ...], versions: int) -> list[tuple[Item, str]]:
    """Each pair that `synth` is to write, with its file name."""
    if output.exists() and any(output.iterdir()):
        raise OutputError(f"{output} is not empty; choose a new folder for the pairs.")
    clear = [subset for subset in find_references(data) if not subset.paired]
    require_named_folders(hazes, clear)
    items = items_of(clear, hazes)
    if not items:
        raise DatasetError(f"{data} holds no clear photos to put haze on.")
    uses = Counter(item.sample.clear.stem.lower() for item in items)
    planned = []
    for index, item in enumerate(items):
        stem = item.sample.clear.stem
        stem = stem if uses[stem.lower()] == 1 else f"{stem}-{index}"
        planned += [(item, f"{stem}_v{version + 1}.png") for version in range(versions)]
    return planned


def write_pairs(planned: Sequence[tuple[Item, str]], seed: int, output: Path) -> Iterator[DehazeError | None]:
    """Yields once for each pair: the error if its photo couldn't be used, which doesn't stop the others.

    Each version has a target of its own, because `realistic` targets keep their farthest haze.
    """

    def write(number: int) -> DehazeError | None:
        item, name = planned[number]
        try:
            pair = make_pair(item, [seed, number], MAX_WRITTEN_SIDE)
        except DehazeError as error:
            return error
        for folder, pixels in (("clear", pair.clear), ("hazy", pair.hazy)):
            png = imageio.imwrite("<bytes>", pixels, extension=".png", compress_level=1, compress_type=Z_RLE)
            write_atomically(output / folder / name, png)
        return None

    return map_in_order(write, range(len(planned)), MAX_WRITERS)
