"""Reading photo files. Content decides the format, whatever the suffix."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from dehaze_cli.errors import PhotoError
from dehaze_cli.formats import FORMATS, SIGNATURE_LENGTH, check_size, format_of_content
from dehaze_cli.photos.codec import codec_for, naming
from dehaze_cli.photos.photo import Photo
from dehaze_cli.photos.unpacking import unpack


def looks_like_photo(path: str | PathLike[str]) -> bool:
    """Whether this is a readable file that starts as one of FORMATS does."""
    try:
        with _open(path):
            return True
    except PhotoError:
        return False


def photo_size(path: str | PathLike[str]) -> tuple[int, int]:
    """Width and height as displayed, from the header. Raises PhotoError, also for a size over the limit."""
    with _open(path) as (file, format_name):
        return check_size(codec_for(format_name).size(file))


def read_photo(path: str | PathLike[str]) -> Photo:
    """Decode a photo, or raise a PhotoError that starts with the path and names the cause."""
    with _open(path) as (file, format_name):
        codec = codec_for(format_name)
        check_size(codec.size(file))
        file.seek(0)
        return unpack(codec.decode(file), format_name, str(path))


@contextmanager
def _open(path: str | PathLike[str]) -> Iterator[tuple[BinaryIO, str]]:
    with ExitStack() as stack:
        with naming(str(path), "can't be read"):
            # Opening a named pipe would wait for ever.
            if not S_ISREG(Path(path).stat().st_mode):
                raise PhotoError("not a file")
            file = stack.enter_context(Path(path).open("rb"))
            head = file.read(SIGNATURE_LENGTH)
            file.seek(0)
            if not head:
                raise PhotoError("the file is empty")
            format_name = format_of_content(head)
            if format_name is None:
                raise PhotoError(f"not an image in a supported format ({', '.join(FORMATS)})")
        with naming(str(path), f"damaged or unsupported {format_name.upper()} file"):
            yield file, format_name
