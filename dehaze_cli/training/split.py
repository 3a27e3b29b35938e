"""Holds scenes out for validation, the same ones in every run on the same data."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from dehaze_cli.datasets.discovery import Sample, Subset
from dehaze_cli.datasets.hazes import haze_for
from dehaze_cli.errors import DatasetError
from dehaze_cli.files import real_path

#: In large numbered sets such as NYU Depth, neighbouring frames show the same room.
BLOCK, LARGE_SET = 20, 400


@dataclass(frozen=True)
class Item:
    """A sample with the name of the haze to put on it, or None if it is a real pair."""

    sample: Sample
    haze: str | None

    @property
    def name(self) -> str:
        return str(self.sample.hazy or self.sample.clear)


def items_of(subsets: Sequence[Subset], hazes: tuple[str, ...]) -> list[Item]:
    return [
        Item(sample, None if subset.paired else haze_for(real_path(subset.folder).name, hazes))
        for subset in subsets
        for sample in subset.samples
    ]


def require_named_folders(hazes: tuple[str, ...], subsets: Sequence[Subset]) -> None:
    """Each `FOLDER=NAME` among `hazes` must apply to something."""
    folders = {real_path(subset.folder).name for subset in subsets if not subset.paired}
    if unknown := {choice.rpartition("=")[0] for choice in hazes} - {"", *folders}:
        raise DatasetError(f"--haze names {min(unknown)}, but no folder of clear photos has that name.")


def split_for_run(
    items: list[Item], given: list[Item] | None, earlier: Sequence[str]
) -> tuple[list[Item], list[Item]]:
    """Training and validation items. A resumed run keeps its `earlier` ones, so that scores compare."""
    if earlier:
        by_name, kept = {item.name: item for item in (items if given is None else given)}, set(earlier)
        if missing := [name for name in earlier if name not in by_name]:
            raise DatasetError(
                f"This run validates on {missing[0]}, which is gone. Put it back, or start a new run with "
                "--weights set to its best.safetensors."
            )
        training = [item for item in items if item.name not in kept] if given is None else items
        held_out = [by_name[name] for name in earlier]
    else:
        training, held_out = split_by_scene(items) if given is None else (items, given)
    if not (training and held_out):
        raise DatasetError(f"No photos are left to {'validate' if training else 'train'} on.")
    return training, held_out


def split_by_scene(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Training and validation items: a sixth of the scenes of a small set, a twentieth of a large one."""
    large = len({(item.sample.clear.parent, _scene(item.sample, False)) for item in items}) >= LARGE_SET
    scenes = [_scene(item.sample, large) for item in items]
    ranked = sorted(set(scenes), key=lambda scene: (zlib.crc32(scene.encode(errors="replace")), scene))
    if len(ranked) < 2:
        raise DatasetError(
            "Training needs at least two scenes, to hold one out for validation; or give --val."
        )
    held_out = set(ranked[: max(1, len(ranked) // (20 if large else 6))])
    return (
        [item for item, scene in zip(items, scenes, strict=True) if scene not in held_out],
        [item for item, scene in zip(items, scenes, strict=True) if scene in held_out],
    )


def _scene(sample: Sample, in_blocks: bool) -> str:
    # Versions of a photo may each have their own target: `synth` numbers them, RESIDE adds A and beta.
    name = re.sub(r"(_v[0-9]+|_[01][.0-9]*_0\.[0-9]+)$", "", sample.clear.stem.lower())
    return re.sub("[0-9]+$", lambda number: str(int(number[0]) // BLOCK), name) if in_blocks else name
