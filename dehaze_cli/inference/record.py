"""The record under an output folder, which tells a finished result from a stale one or a stranger's file."""

import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from filelock import FileLock

from dehaze_cli.errors import OutputError
from dehaze_cli.files import write_atomically
from dehaze_cli.inference.jobs import Job, Work

RECORD, LOCK = ".dehaze-cli.jsonl", ".dehaze-cli.lock"
#: FAT, the format of camera cards, keeps dates only to two seconds.
DATE_TOLERANCE_NS = 2 * 10**9


@dataclass(frozen=True)
class Entry:
    """One write. It is appended before the file is replaced, and again as `done` after.

    So at whatever moment a run is killed, the file is known as ours, and as done only if it is.
    """

    name: str
    #: A hash of the source's path: the folder may be shared, the path needn't be.
    source: str
    #: A hash of the source's first bytes, by which it is known again after a move.
    head: str
    source_size: int
    modified_ns: int
    settings: str
    #: Known only once the source is decoded. Cameras reuse names, so it tells a new photo from an edit.
    taken: str = ""
    size: int = 0
    done: bool = False

    @property
    def content(self) -> tuple[str, int, int]:
        return self.head, self.source_size, self.modified_ns

    def describes(self, file: os.stat_result) -> bool:
        return file.st_size == self.size and abs(file.st_mtime_ns - self.modified_ns) <= DATE_TOLERANCE_NS


class Record:
    """Threads and processes may share a folder. `settings` names everything that decides a result."""

    def __init__(self, work: Work, settings: str, overwrite: bool) -> None:
        folder, self._inside_input = work.folder, work.inside_input
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._settings, self._overwrite = folder, settings, overwrite
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._read_bytes = 0
        self._locks = threading.Lock(), FileLock(folder / LOCK)
        (folder / RECORD).touch()

    def entry(self, job: Job) -> Entry:
        """What `job` is about to write, from its source as it is now."""
        status, name = job.source.stat(), job.target.relative_to(self._folder).as_posix()
        with job.source.open("rb") as file:
            source, head = _hash(os.fsencode(job.source.resolve())), _hash(file.read(1 << 16))
        return Entry(name, source, head, status.st_size, status.st_mtime_ns, f"{self._settings} {job.format}")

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
        if self._inside_input and not history:
            raise OutputError(
                f"{target} may be an original, as it lies in an input folder; choose another output."
            )
        if self._overwrite:
            return False
        ours = next((entry for entry in reversed(history) if entry.describes(status)), None)
        if not ours:
            raise OutputError(
                f"{target} was not written by dehaze-cli, or was edited since; --overwrite replaces it."
            )
        retaken = ours.taken and wanted.taken and ours.taken != wanted.taken
        if ours.content != wanted.content and (ours.source != wanted.source or retaken):
            raise OutputError(f"{target} is the result of another photo; --overwrite replaces it.")
        return (
            ours is history[-1]
            and ours.done
            and (ours.content, ours.settings) == (wanted.content, wanted.settings)
        )

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Hold the folder's lock, with all that any process has recorded read in."""
        with self._locks[0], self._locks[1]:
            with (self._folder / RECORD).open("rb") as file:
                file.seek(self._read_bytes)
                for line in file:
                    with suppress(TypeError, ValueError):  # blank, or cut short by a kill or a full disk
                        entry = Entry(**json.loads(line))
                        self._entries[entry.name].append(entry)
                self._read_bytes = file.tell()
            yield

    def _append(self, entry: Entry) -> None:
        with (self._folder / RECORD).open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(asdict(entry)))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
