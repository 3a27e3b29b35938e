"""One self-contained HTML page of before/after sliders."""

import base64
import bisect
import io
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from pathlib import Path
from string import Template

import torch
from PIL import Image

from dehaze_cli.files import write_atomically
from dehaze_cli.inference.frames import Frame
from dehaze_cli.photos import Photo

#: Keeps the page small enough for a browser to open.
MAX_COMPARISONS = 200
PREVIEW_SIDE = 1000


@dataclass(frozen=True)
class Comparison:
    title: str
    caption: str
    before: str
    after: str


def preview(photo: Photo) -> str:
    """A small sRGB JPEG without metadata, as a data URL."""
    frame, buffer = Frame(photo.pixels, photo.colour, torch.device("cpu")), io.BytesIO()
    scale = min(1, PREVIEW_SIDE / max(frame.height, frame.width))
    small = frame.view(frame.scaled(scale))[0].mul(255).round().byte()
    Image.fromarray(small.permute(1, 2, 0).numpy()).save(buffer, "jpeg", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


class WorstCases:
    """Keeps previews of the lowest-scoring results it is offered."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, Comparison]] = []

    def offer(self, score: float, title: str, caption: str, before: Photo, after: Photo) -> None:
        if len(self._kept) < MAX_COMPARISONS or score < self._kept[-1][0]:
            case = score, Comparison(title, caption, preview(before), preview(after))
            bisect.insort(self._kept, case, key=lambda kept: kept[0])
            del self._kept[MAX_COMPARISONS:]

    def comparisons(self) -> list[Comparison]:
        return [comparison for _, comparison in self._kept]


def write_report(
    path: Path,
    title: str,
    summary: str,
    comparisons: Sequence[Comparison],
    table: Sequence[Sequence[str]] = (),
) -> None:
    """All text is escaped. The first row of `table` is its header."""
    rows = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table)
    figures = "\n".join(
        f'<figure><div class="pair"><img src="{item.after}" alt="After">'
        f'<img class="before" src="{item.before}" alt="Before">'
        '<input type="range" value="50" step="0.1" aria-label="Before on the left, after on the right"></div>'
        f"<figcaption><b>{escape(item.title)}</b> {escape(item.caption)}</figcaption></figure>"
        for item in comparisons
    )
    page = Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    write_atomically(
        path, page.substitute(title=escape(title), summary=escape(summary), rows=rows, figures=figures)
    )
