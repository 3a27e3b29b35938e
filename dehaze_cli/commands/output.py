"""Everything the commands print. Text from users, such as file names, is never read as markup."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from dehaze_cli.files import write_atomically

out = Console(markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """`text` on one line, with control characters and undecodable bytes spelled out."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    out.print(printable(text), soft_wrap=True)


def warn(text: str) -> None:
    # Through `sys.stderr`, which a live progress bar redirects to the line above itself.
    print(printable(text), file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None, decimals: int, unit: str = "") -> str:
    return "" if value is None else f"{value:,.{decimals}f}{unit}"


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` are text and the rest numbers. No cell is ever cut short."""
    columns = (Column(h, justify="left" if i < text_columns else "right") for i, h in enumerate(headers))
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(printable, row))
    grid.width = out.measure(grid, options=out.options.update_width(1000)).maximum
    Console(markup=False, highlight=False, emoji=False, width=grid.width).print(grid)


@contextmanager
def progress(total: float, show: bool = True) -> Iterator[Callable[[float, str], None]]:
    """A bar with the time remaining, on a terminal only. Call the result with the amount done and a label."""
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # Errors sent to a file must stay there, not join the bar's terminal.
    hidden, shared = not (show and out.is_terminal), sys.stderr.isatty()
    with Progress(*columns, console=out, transient=True, disable=hidden, redirect_stderr=shared) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, label: bar.update(task, completed=done, description=printable(label))


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Standard JSON, which has no infinity: the PSNR of equal images is written as null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    write_atomically(path, json.dumps(finite(document), indent=2, default=str) + "\n")


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    buffer = io.StringIO()
    csv.writer(buffer).writerows([rows[0], *(map(as_text, row.values()) for row in rows)])
    write_atomically(path, buffer.getvalue())
