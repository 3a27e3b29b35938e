"""The record under an output folder, which tells a finished result from a stale one or a stranger's file."""

import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from dehaze_cli.errors import OutputError
from dehaze_cli.files import real_path, write_atomically

RECORD, LOCK = ".dehaze-cli.jsonl", ".dehaze-cli.lock"
#: FAT, the format of camera cards, keeps dates only to two seconds.
DATE_TOLERANCE_NS = 2 * 10**9
SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class Entry:
    """One write. It is appended before the file is replaced, and again as `done` after.

    So at whatever moment a run is killed, the file is known as ours, and as done only if it is.
    """

    name: str
    #: A hash of the source's path: the folder may be shared, the path needn't be.
    source: str
    #: A hash of the source's size and some of its bytes, by which it is known again after a move or a copy.
    content: str
    modified_ns: int
    settings: str
    #: Known only once the source is decoded. Cameras reuse names, so it tells a new photo from an edit.
    taken: str = ""
    size: int = 0
    done: bool = False

    @property
    def made_from(self) -> tuple[str, int, str]:
        return self.content, self.modified_ns, self.settings

    def describes(self, file: os.stat_result) -> bool:
        return file.st_size == self.size and abs(file.st_mtime_ns - self.modified_ns) <= DATE_TOLERANCE_NS


class Record:
    """Threads and processes may share a folder. One that is `inside_input` may hold originals."""

    def __init__(self, folder: Path, inside_input: bool, overwrite: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._inside_input, self._overwrite = folder, inside_input, overwrite
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._read_bytes = 0
        self._locks = threading.Lock(), FileLock(folder / LOCK)
        (folder / RECORD).touch()

    def entry(self, source: Path, target: Path, settings: str) -> Entry:
        """The write to come, from `source` as it is now. `settings` names all else that decides a result."""
        status, name = source.stat(), target.relative_to(self._folder).as_posix()
        with source.open("rb") as file:
            content = _hash(_sample(file, status.st_size))
        return Entry(name, _hash(os.fsencode(real_path(source))), content, status.st_mtime_ns, settings)

    def is_done(self, entry: Entry) -> bool:
        """Whether the result is there already. Raises `OutputError` if something else is in its place."""
        with self._current():
            return self._is_done(entry)

    def write(self, entry: Entry, data: bytes) -> None:
        entry = replace(entry, size=len(data))
        with self._current():
            self._is_done(entry)
            self._append(entry)
            write_atomically(self._folder / entry.name, data, entry.modified_ns)
            self._append(replace(entry, done=True))

    def _is_done(self, wanted: Entry) -> bool:
        target = self._folder / wanted.name
        if not target.exists():
            return False
        status, history = target.stat(), self._entries[wanted.name]
        ours = next((entry for entry in reversed(history) if entry.describes(status)), None)
        if self._inside_input and not ours:
            raise OutputError(
                f"{target} may be an original, as it lies in an input folder; choose another output."
            )
        if self._overwrite:
            return False
        if not ours:
            raise OutputError(
                f"{target} was not written by dehaze-cli, or was edited since; --overwrite replaces it."
            )
        retaken = ours.taken and wanted.taken and ours.taken != wanted.taken
        if ours.content != wanted.content and (ours.source != wanted.source or retaken):
            raise OutputError(f"{target} is the result of another photo; --overwrite replaces it.")
        return ours.done and ours is history[-1] and ours.made_from == wanted.made_from

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Hold the folder's lock, with all that any process has recorded read in."""
        with self._locks[0], self._locks[1]:
            with (self._folder / RECORD).open("rb") as file:
                file.seek(self._read_bytes)
                for entry in _entries(file):
                    self._entries[entry.name].append(entry)
                self._read_bytes = file.tell()
            yield

    def _append(self, entry: Entry) -> None:
        with (self._folder / RECORD).open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(asdict(entry)))


def recorded_results(folder: Path) -> set[Path]:
    """The files under `folder` that are as a run into it left them."""
    results = set()
    with suppress(OSError), (folder / RECORD).open("rb") as file:
        for entry in _entries(file):
            with suppress(OSError):
                if entry.describes((folder / entry.name).stat()):
                    results.add(folder / entry.name)
    return results


def _entries(lines: Iterable[bytes]) -> Iterator[Entry]:
    for line in lines:
        with suppress(TypeError, ValueError):  # blank, or cut short by a kill or a full disk
            yield Entry(**json.loads(line))


def _sample(file: BinaryIO, size: int) -> bytes:
    """The start, middle and end of a file. Reading all of it would make skipping as slow as the disk."""
    parts = [str(size).encode()]
    for start in (0, size // 2, max(0, size - SAMPLE_BYTES)):
        file.seek(start)
        parts.append(file.read(SAMPLE_BYTES))
    return b"".join(parts)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
