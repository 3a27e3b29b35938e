"""Which photos a run reads and where each result goes, checked before any work starts."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dehaze_cli.errors import OutputError, PhotoError
from dehaze_cli.files import real_path, walk_files
from dehaze_cli.formats import FORMATS, PHOTO_SUFFIXES, UNSUPPORTED_SUFFIXES, format_for_suffix
from dehaze_cli.inference.record import recorded_results
from dehaze_cli.photos import looks_like_photo

FileId = tuple[int, int]


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    #: None keeps the source's format.
    format: str | None = None


@dataclass
class Work:
    """`folder` holds the results and their record."""

    folder: Path
    jobs: list[Job] = field(default_factory=list)
    #: Whether `folder` lies within an input folder, so that files in it may be originals.
    inside_input: bool = False
    #: RAW, video and image formats that can't be read.
    unsupported: list[Path] = field(default_factory=list)
    unreadable: list[OSError] = field(default_factory=list)
    #: How many files among the inputs were passed over as results of earlier runs.
    earlier_results: int = 0


def plan_work(inputs: Sequence[Path], output: Path, format_name: str | None = None) -> Work:
    """Jobs for every photo among `inputs`. None overwrites an input or shares its target with another."""
    for path in inputs:
        if not (path.is_file() or path.is_dir()):
            raise PhotoError(f"{path}: no such file or folder.")
    inputs = list({_absolute(path): path for path in inputs}.values())

    named_format = None if output.is_dir() else format_for_suffix(output.suffix.lower())
    if named_format and len(inputs) == 1 and inputs[0].is_file() and not _unsupported(inputs[0]):
        if format_name not in (None, named_format):
            raise OutputError(f"{output} names a {named_format} file, but --format asks for {format_name}.")
        work = Work(output.parent, [Job(inputs[0], output, named_format)])
    elif output.exists() and not output.is_dir():
        raise OutputError(f"{output} is a file; name a folder for the results.")
    elif not output.exists() and (named_format or _unsupported(output)):
        need = "which takes a single input file" if named_format else "in a format that can't be written"
        raise OutputError(f"{output} names an image file, {need}.")
    else:
        work = Work(output)
        several = sum(path.is_dir() for path in inputs) > 1
        for path in inputs:
            _add(work, path, several, format_name)

    if not work.jobs:
        if work.unreadable:
            raise work.unreadable[0]
        cause = f"; {work.unsupported[0].name} is of an unsupported kind" if work.unsupported else ""
        cause = "; it holds only earlier results" if work.earlier_results and not cause else cause
        raise PhotoError(f"No photos in {', '.join(map(str, inputs))}{cause}.")
    _refuse_losses(work.jobs)
    return work


def _add(work: Work, path: Path, keep_folder_name: bool, format_name: str | None) -> None:
    if path.is_dir():
        base = work.folder / _absolute(path).name if keep_folder_name else work.folder
        work.inside_input |= real_path(work.folder).is_relative_to(real_path(path))
        found = [(file, base / file.relative_to(path)) for file in _originals(path, work)]
    else:
        found = [(path, work.folder / path.name)]

    for source, target in found:
        if _unsupported(source):
            work.unsupported.append(source)
        elif source == path or _is_photo(source):
            if format_name and format_for_suffix(source.suffix.lower()) != format_name:
                target = target.with_suffix(FORMATS[format_name])
            work.jobs.append(Job(source, target, format_name))


def _originals(folder: Path, work: Work) -> list[Path]:
    """The files below `folder`, without the output folder and the results of earlier runs.

    A folder of results that is named itself is meant to be dehazed again, unless it is the output too.
    """
    output, root = real_path(work.folder), real_path(folder)
    files = list(walk_files(folder, frozenset({output}) - {root}, work.unreadable))
    parents = {file.parent.relative_to(folder) for file in files}
    below = {folder / step for parent in parents for step in (parent, *parent.parents)}
    results = set[Path]().union(*map(recorded_results, below if output == root else below - {folder}))
    originals = [file for file in files if file not in results]
    work.earlier_results += len(files) - len(originals)
    return originals


def _refuse_losses(jobs: Sequence[Job]) -> None:
    sources = {_file_id(job.source) for job in jobs} - {None}
    claimed: dict[str, Job] = {}
    for job in jobs:
        if _file_id(job.target) in sources:
            raise OutputError(f"{job.target} is an input and would be overwritten; choose another output.")
        name = str(real_path(job.target.parent) / job.target.name)
        other = claimed.setdefault(name if sys.platform == "linux" else name.casefold(), job)
        if other is not job:
            raise OutputError(f"{other.source} and {job.source} would both be written to {job.target}.")


def _file_id(path: Path) -> FileId | None:
    """The same for all names of one file, links included."""
    try:
        # By its real path, since `new/../photo.jpg` only comes to exist once `new` is created.
        status = real_path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _absolute(path: Path) -> Path:
    """Without `..`, but with a link's own name."""
    return Path(os.path.normpath(path.absolute()))


def _is_photo(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in PHOTO_SUFFIXES or (suffix != ".thm" and looks_like_photo(path))  # a video's thumbnail


def _unsupported(path: Path) -> bool:
    return path.suffix.lower() in UNSUPPORTED_SUFFIXES
