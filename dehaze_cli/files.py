"""File-system steps that must not lose data."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dehaze_cli.errors import DehazeError

PARTIAL_SUFFIX = ".dehaze-part"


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


@contextmanager
def exclusive(lock_file: Path, busy_message: str) -> Iterator[None]:
    """Keep other processes out. The system drops the lock if this one is killed."""
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise DehazeError(busy_message) from error
    try:
        yield
    finally:
        lock.release()
