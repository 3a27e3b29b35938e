"""Finds hazy/clear pairs and clear photos in data sets as they are downloaded."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from dehaze_cli.errors import DatasetError
from dehaze_cli.files import is_hidden, real_path, walk_files
from dehaze_cli.formats import PHOTO_SUFFIXES

# Words that give a folder its role, as in `hazy`, `GT` or `train_hazy`. HSTS uses synthetic/original,
# and HazeRD simu/img.
HAZY_WORDS = frozenset({"hazy", "haze", "hazed", "foggy", "fog", "input", "synthetic", "simu"})
CLEAR_WORDS = frozenset({"clear", "gt", "truth", "label", "clean", "target", "original", "free"})
MAP_FOLDERS = frozenset({"depth", "sky", "trans"})
#: RESIDE's photos of real haze, which are neither pairs nor clear, and its test sets.
REAL_HAZE_FOLDERS = frozenset({"real-world", "real_world", "realworld", "rtts", "unannotatedhazyimages"})
TEST_FOLDERS = frozenset({"sots", "hsts"})
REAL_HAZE, TEST_SET = "real haze", "a test set"
_ROLE_SUFFIX = re.compile(r"[_\- ](hazy|haze|gt|clear|clean|rgb)$")


@dataclass(frozen=True)
class Sample:
    """A clear photo with its hazy version, or with whatever helps to synthesise one."""

    clear: Path
    hazy: Path | None = None
    depth: Path | None = None
    sky: Path | None = None


@dataclass(frozen=True)
class Subset:
    """The samples of one folder: all pairs, or all clear photos."""

    folder: Path
    samples: tuple[Sample, ...]
    #: Clear photos that no hazy photo belongs to.
    unmatched: tuple[Path, ...] = ()
    #: Why it must not be trained on: REAL_HAZE or TEST_SET. A folder that was named itself never has one.
    unfit: str | None = None

    @property
    def paired(self) -> bool:
        return self.samples[0].hazy is not None

    @property
    def remark(self) -> str | None:
        return (
            f"{self.folder}: no hazy photo belongs to {name_some(self.unmatched)}."
            if self.unmatched
            else None
        )


def find_subsets(root: Path) -> list[Subset]:
    """Every set of pairs under `root`, and every other folder of photos as clear photos."""
    _require_folders(root)
    subsets = [replace(subset, unfit=_unfit(subset.folder, root)) for subset in _walk(root, frozenset())]
    for subset in subsets:
        if not (subset.paired or subset.unfit) and (hazy := _hazy_above(subset.samples[0].clear, root)):
            raise _no_reference(hazy)
    if not subsets:
        raise DatasetError(f"{root} holds no photos.")
    return subsets


def find_references(root: Path) -> list[Subset]:
    """The subsets under `root` that have a ground truth or are one, test sets included."""
    return [subset for subset in find_subsets(root) if subset.unfit != REAL_HAZE]


def pair_folders(hazy: Path, clear: Path) -> Subset:
    """Pair two folders by name."""
    _require_folders(hazy, clear)
    # One may lie inside the other.
    return _pair(hazy.parent, _photos_below(hazy, clear), _photos_below(clear, hazy), hazy)


def find_results(folder: Path, hazy: Sequence[Path]) -> dict[Path, Path]:
    """For each hazy photo, another tool's result in `folder`: the same name, perhaps with a `_suffix`."""
    _require_folders(folder)
    names, found = {path.stem.lower() for path in hazy}, defaultdict(list)
    for path in _photos_below(folder):
        found[_longest_prefix(path.stem.lower(), names)].append(path)
    if missing := [path for path in hazy if path.stem.lower() not in found]:
        raise DatasetError(f"{folder} has no result for {name_some(missing)}.")
    if len(names) < len(hazy):
        raise DatasetError("Hazy photos in different folders share a name; score one folder at a time.")
    return {path: _only(found[path.stem.lower()], path) for path in hazy}


def name_some(paths: Sequence[Path], most: int = 5) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(path.name for path in paths[:most]) + more


def _require_folders(*folders: Path) -> None:
    for folder in folders:
        if not folder.is_dir():
            raise DatasetError(f"{folder}: no such folder.")


def _no_reference(folder: Path) -> DatasetError:
    return DatasetError(f"{folder} holds hazy photos, but there is no `clear` or `gt` folder beside it.")


def _steps(path: Path, root: Path) -> tuple[Path, ...]:
    """`path` and the folders above it, up to but without `root`."""
    return (path, *path.parents)[: len(path.relative_to(root).parts)]


def _unfit(folder: Path, root: Path) -> str | None:
    for step in _steps(folder, root):
        name = step.name.lower()
        if name in REAL_HAZE_FOLDERS:
            return REAL_HAZE
        is_test_half = name == "test" and any(
            beside.name.lower() == "train" for beside in step.parent.iterdir()
        )
        if is_test_half or name in TEST_FOLDERS:
            return TEST_SET
    return None


def _hazy_above(photo: Path, root: Path) -> Path | None:
    """The folder whose name says that `photo` is hazy. `root` may well be called `input` and be clear."""
    named_hazy = photo.parent == root and "haz" in root.name.lower()
    steps = (root,) if named_hazy else _steps(photo.parent, root)
    nearest = next((step for step in steps if _role(step)), None)
    return nearest if nearest and _role(nearest) == "hazy" else None


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Subset]:
    if real_path(folder) in ancestors or (folder / "state.pt").exists():  # a link back up, or a training run
        return
    children = [child for child in sorted(folder.iterdir()) if not is_hidden(child)]
    folders = [child for child in children if child.is_dir()]
    roles = {child: _role(child) for child in folders}
    hazy, clear = ([child for child in folders if roles[child] == role] for role in ("hazy", "clear"))

    if hazy and clear:
        if len(hazy) > 1 or len(clear) > 1:
            raise DatasetError(f"{folder} has several hazy or clear folders: {name_some(hazy + clear)}.")
        yield from _pair_by_part(folder, hazy[0], clear[0])
        folders = [child for child in folders if not roles[child]]
    elif clear:
        if photos := [photo for child in clear for photo in _photos_below(child)]:
            yield _with_maps(folder, photos, {child.name.lower(): child for child in folders})
        folders = [child for child in folders if not roles[child]]

    # NH-HAZE keeps 01_hazy.png and 01_GT.png in one folder.
    photos = [child for child in children if _is_photo(child)]
    marked = [photo for photo in photos if photo.stem.lower().endswith(("_hazy", "_haze"))]
    if marked and len(marked) < len(photos):
        yield _pair(folder, marked, sorted(set(photos) - set(marked)), folder)
    elif marked:
        raise _no_reference(folder)
    elif photos:
        yield Subset(folder, tuple(map(Sample, photos)))

    for child in folders:
        yield from _walk(child, ancestors | {real_path(folder)})


def _role(folder: Path) -> str | None:
    name = folder.name.lower()
    words = set(re.findall("[a-z]+", name))
    if name in MAP_FOLDERS:
        return "map"
    role = "clear" if words & CLEAR_WORDS or name == "img" else "hazy" if words & HAZY_WORDS else None
    # A folder with a clear folder of its own, such as I-HAZE, is a data set.
    if role and any(child.is_dir() and _role(child) == "clear" for child in folder.iterdir()):
        return None
    return role


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _photos_below(folder: Path, but_not: Path | None = None) -> list[Path]:
    """Subfolders count: OTS comes in parts."""
    skipped = frozenset({real_path(but_not or folder)}) - {real_path(folder)}
    return list(filter(_is_photo, walk_files(folder, skipped))) if folder.is_dir() else []


def _key(path: Path) -> str:
    return _ROLE_SUFFIX.sub("", path.stem.lower())


def _longest_prefix(name: str, known: Container[str]) -> str:
    """The longest known name that is `name`, or begins it up to an underscore; empty if there is none."""
    while name and name not in known:
        name = name.rpartition("_")[0]
    return name


def _only(matches: list[Path], hazy: Path) -> Path:
    if len(matches) > 1:
        raise DatasetError(f"{hazy} could belong to any of {name_some(matches)}.")
    return matches[0]


def _pair_by_part(folder: Path, hazy: Path, clear: Path) -> Iterator[Subset]:
    """Subfolders that both sides share, as in hazy/test and gt/test, are sets of their own."""
    hazy_parts, clear_parts = _by_subfolder(hazy), _by_subfolder(clear)
    if len(hazy_parts) > 1 and hazy_parts.keys() == clear_parts.keys():
        for part, photos in hazy_parts.items():
            yield _pair(hazy / part, photos, clear_parts[part], hazy / part)
    else:
        yield _pair(folder, list(chain(*hazy_parts.values())), list(chain(*clear_parts.values())), hazy)


def _by_subfolder(folder: Path) -> Mapping[str, list[Path]]:
    parts = defaultdict(list)
    for photo in _photos_below(folder):
        parts["" if photo.parent == folder else photo.relative_to(folder).parts[0]].append(photo)
    return parts


def _pair(folder: Path, hazy: list[Path], clear: list[Path], hazy_folder: Path) -> Subset:
    """By name: 1400_3 belongs to 1400, 0001_0.8_0.2 to 0001, and 01_outdoor_hazy to 01_outdoor_GT."""
    if not hazy:
        raise DatasetError(f"{hazy_folder} holds no photos.")
    by_key = defaultdict(list)
    for path in clear:
        by_key[_key(path)].append(path)

    samples, orphans = [], []
    for path in hazy:
        if key := _longest_prefix(_key(path), by_key):
            samples.append(Sample(_only(by_key[key], path), path))
        else:
            orphans.append(path)
    if orphans:
        raise DatasetError(f"{hazy_folder}: no clear photo has the name of {name_some(orphans)}.")
    return Subset(folder, tuple(samples), tuple(sorted(set(clear) - {sample.clear for sample in samples})))


def _with_maps(folder: Path, photos: list[Path], beside: Mapping[str, Path]) -> Subset:
    """Clear photos, with the maps of the same name in `depth` and `sky` beside their folder."""
    maps = []
    for kind in ("depth", "sky"):
        found = {_key(path): path for path in _photos_below(beside.get(kind, folder / kind))}
        if found and (missing := [photo for photo in photos if _key(photo) not in found]):
            raise DatasetError(f"{folder / kind} has no map for {name_some(missing)}.")
        maps.append(found)
    depth, sky = maps
    return Subset(folder, tuple(Sample(p, None, depth.get(_key(p)), sky.get(_key(p))) for p in photos))
