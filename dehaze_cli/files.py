"""File-system steps that must not lose data."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dehaze_cli.errors import DehazeError

PARTIAL_SUFFIX = ".dehaze-part"
#: Hidden by their systems, though not by a dot. They hold deleted photos and thumbnails, or can't be read.
SYSTEM_FOLDERS = frozenset(
    {"$recycle.bin", "system volume information", "lost+found", "__macosx", "@eadir", "#recycle"}
)


def write_atomically(path: Path, data: bytes | str, modified_ns: int | None = None) -> None:
    """Replace `path` whole or not at all, creating its folder. Text is written as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The same name each time, so that the next attempt clears what a killed one left.
    partial = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}{PARTIAL_SUFFIX}")
    try:
        partial.unlink(missing_ok=True)
        partial.write_bytes(data.encode(errors="backslashreplace") if isinstance(data, str) else data)
        if modified_ns is not None:
            os.utime(partial, ns=(modified_ns, modified_ns))
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def real_path(path: str | Path) -> Path:
    """`Path.resolve`, except that a loop of links is left for the call that opens it to report."""
    return Path(os.path.realpath(path))


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in SYSTEM_FOLDERS


def walk_files(
    folder: Path, skipped: frozenset[Path] = frozenset(), errors: list[OSError] | None = None
) -> Iterator[Path]:
    """Files below `folder` in order of name, through links, but not round a loop.

    Hidden folders and the real paths in `skipped` are left out. An unreadable folder is added to
    `errors` if that is given, and raises otherwise.
    """
    if (real := real_path(folder)) in skipped:
        return
    try:
        children = [(child, child.is_dir()) for child in sorted(folder.iterdir())]
    except OSError as error:
        if errors is None:
            raise
        errors.append(error)
        return
    for child, is_folder in children:
        if is_folder:
            if not is_hidden(child):
                yield from walk_files(child, skipped | {real}, errors)
        # A dangling link is kept so that it gets reported; a pipe or a device would hang the reader.
        elif not child.name.startswith(("._", ".dehaze")) and (child.is_file() or not child.exists()):
            yield child


@contextmanager
def exclusive(lock_file: Path, busy_message: str) -> Iterator[None]:
    """Keep other processes out. The system drops the lock if this one is killed."""
    from filelock import FileLock, Timeout  # Slow to import, and `--help` loads this module.

    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise DehazeError(busy_message) from error
    try:
        yield
    finally:
        lock.release()
