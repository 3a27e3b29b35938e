"""What a person reads in a run folder: the log, the curves, sample pictures and a model card."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from dehaze_cli.files import write_atomically
from dehaze_cli.training.pairs import Pixels
from dehaze_cli.training.run_folder import RunFolder, State

PANEL = (420, 300)


def write_report(folder: RunFolder, state: State, samples: Sequence[Sequence[Pixels]] | None) -> None:
    """`samples` are given when the latest weights are the best so far."""
    log = state.progress.log
    write_atomically(folder.path / "metrics.jsonl", "".join(json.dumps(entry) + "\n" for entry in log))
    write_atomically(folder.path / "README.md", _model_card(state))
    curves = [_curve(log, "loss", "Training loss"), _curve(log, "psnr", "Validation PSNR (dB)")]
    write_atomically(folder.path / "curves.png", _sheet([curves], "png"))
    if samples:
        rows = [[ImageOps.pad(Image.fromarray(pixels), PANEL) for pixels in row] for row in samples]
        write_atomically(folder.path / "samples.jpg", _sheet(rows, "jpeg"))


def _sheet(rows: Sequence[Sequence[Image.Image]], format_name: str) -> bytes:
    sheet, buffer = Image.new("RGB", (PANEL[0] * len(rows[0]), PANEL[1] * len(rows))), io.BytesIO()
    for y, row in enumerate(rows):
        for x, panel in enumerate(row):
            sheet.paste(panel, (x * PANEL[0], y * PANEL[1]))
    sheet.save(buffer, format_name, quality=90)
    return buffer.getvalue()


def _curve(log: Sequence[dict[str, Any]], key: str, title: str) -> Image.Image:
    panel = Image.new("RGB", PANEL, "white")
    draw, (left, top, right, bottom) = ImageDraw.Draw(panel), (60, 35, PANEL[0] - 20, PANEL[1] - 35)
    draw.text((left, 10), title, "black", font_size=15)
    draw.rectangle((left, top, right, bottom), outline="silver")
    if points := [(entry["step"], entry[key]) for entry in log if entry[key] is not None]:
        last, low, high = max(1, points[-1][0]), min(y for _, y in points), max(y for _, y in points)
        placed = [
            (left + (right - left) * x / last, bottom - (bottom - top) * (y - low) / (high - low or 1))
            for x, y in points
        ]
        draw.line(placed, "steelblue", 2)
        for point in placed:
            draw.circle(point, 3, "steelblue")
        draw.text((left - 6, top), f"{high:.4g}", "black", anchor="rm", font_size=12)
        draw.text((left - 6, bottom), f"{low:.4g}", "black", anchor="rm", font_size=12)
        draw.text((right, bottom + 8), f"step {last:,}", "black", anchor="rt", font_size=12)
    return panel


def _model_card(state: State) -> str:
    progress = state.progress
    start = "random weights" if state.plan.request.from_scratch else "trained weights"
    recipe = "\n".join(f"| {name} | {value} |" for name, value in asdict(state.plan.recipe).items())
    return f"""---
pipeline_tag: image-to-image
tags: [dehazing, dehaze-cli]
---

# `{state.model.name}` weights for dehaze-cli

    dehaze-cli dehaze PHOTOS -o dehazed --weights best.safetensors

Trained from {start} for {progress.step:,} steps ({progress.seconds / 60:.1f} minutes).
Validation PSNR went from {progress.start_psnr:.2f} dB to {progress.best_psnr:.2f} dB.

| Setting | Value |
|---|---|
{recipe}
"""
