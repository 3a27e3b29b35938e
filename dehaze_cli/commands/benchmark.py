"""`dehaze-cli benchmark`."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import click

from dehaze_cli.commands import options
from dehaze_cli.evaluation.published import CAE_PAPER_SIZE
from dehaze_cli.networks.registry import MODELS

MAX_PIXELS = 200_000_000


def _parse_sizes(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> list[tuple[int, int]]:
    sizes = []
    for text in texts:
        found = re.fullmatch(r"\s*([0-9]{1,6})\s*[xX\u00d7]\s*([0-9]{1,6})\s*", text)
        if not found or not 0 < int(found[1]) * int(found[2]) <= MAX_PIXELS:
            raise click.BadParameter(f"{text!r} is not a size like 1920x1080, of at most 200 MP.")
        sizes.append((int(found[1]), int(found[2])))
    return sizes


@click.command("benchmark")
@click.argument("photos", nargs=-1, type=options.PATH)
@click.option(
    "-m", "--model", "models", type=options.MODEL, multiple=True, help="Repeatable; all by default."
)
@options.weights
@click.option("--device", "devices", multiple=True, metavar="D", help="Repeatable; all present by default.")
@click.option(
    "--size",
    "sizes",
    multiple=True,
    default=[CAE_PAPER_SIZE],
    callback=_parse_sizes,
    metavar="WxH",
    help=f"Repeatable; {CAE_PAPER_SIZE} by default.",
)
@click.option("--runs", type=click.IntRange(1, 100_000), metavar="N", help="Timed runs after the warm-up.")
@click.option("--engine", "engines", type=options.ENGINE, multiple=True, help="Time only this one, not both.")
@click.option(
    "--batch", type=click.IntRange(1, 1024), metavar="N", help="Measure throughput on batches of N."
)
@options.precision
@options.threads
@options.json_file
def command(
    photos: tuple[Path, ...],
    models: tuple[str, ...],
    weights: str | None,
    devices: tuple[str, ...],
    sizes: list[tuple[int, int]],
    runs: int | None,
    engines: tuple[str, ...],
    batch: int | None,
    precision: str,
    threads: int | None,
    json_file: Path | None,
) -> None:
    """Compare the models' speed on the CPU and each GPU. Given PHOTOS, also from file to file.

    \b
    Example:
      dehaze-cli benchmark -m guided -m cae --size 1920x1080
    """
    from dehaze_cli.checkpoints.loading import load_model
    from dehaze_cli.commands.output import progress, say, write_json
    from dehaze_cli.evaluation.environment import environment
    from dehaze_cli.evaluation.timing import Case, measure, summarise
    from dehaze_cli.inference.device import available_devices, has_precision, resolve_device, set_threads

    threads = set_threads(threads)
    if weights:
        models = tuple(load_model(name, weights).name for name in models or (None,))
    able = [str(device) for device in available_devices() if has_precision(precision, device)]
    found = [str(resolve_device(device)) for device in devices or able or ["auto"]]
    cases = dict.fromkeys(
        Case(model, device, *size, engine, weights, precision, runs, batch, threads, photos)
        for model, size, device, engine in product(
            models or MODELS, sizes, found, engines or ("auto", "eager")
        )
    )
    machine = environment()
    say(f"Timing on {', '.join([machine['cpu'], *machine['gpus']])}, with {threads} CPU threads")

    timings = {}
    with progress(len(cases)) as show:
        for number, case in enumerate(cases):
            show(number, f"{case.model} on {case.device}, {case.engine}")
            timings[case] = measure(case)
    results = [summarise(case, timings) for case in cases]
    _print(results)
    if json_file:
        write_json(json_file, {"environment": machine, "results": results})


def _print(results: Sequence[Mapping[str, Any]]) -> None:
    from dehaze_cli.commands.output import figure, say, table

    rows = [
        {
            "Model": r["model"] + "*" * r["random_weights"],
            "Device": r["device"],
            "Size": r["size"],
            "Engine": r["engine"],
            "Median\nms": figure(r["median_ms"], 1),
            "Spread\nms": figure(r["spread_ms"], 1),
            "Images\n/s": figure(r["images_per_second"], 1),
            "MP\n/s": figure(r["megapixels_per_second"], 2),
            "First\nms": figure(r["first_ms"], 0),
            "Peak\nMiB": figure(r["peak_memory_mb"], 0),
            "Params\nM": figure(r["parameters"] / 1e6, 2),
            "MACs\nG": figure(r["macs"] / 1e9, 1),
            "Over\neager": figure(r["speedup_over_eager"], 1, "x"),
            "Over\nCPU": figure(r["speedup_over_cpu"], 1, "x"),
            "File to\nfile ms": figure(r["file_to_file_ms"], 0),
            "Paper's\nms": figure(r["cae_paper_seconds"] and 1000 * r["cae_paper_seconds"], 0),
        }
        for r in results
    ]
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    table(headers, [[row[header] for header in headers] for row in rows], text_columns=4)
    if tuned := dict.fromkeys(
        f"{r['backend']} for {r['model']} on {r['device']}" for r in results if r["engine"] == "auto"
    ):
        say(f"auto is {'; '.join(tuned)}.")
    if any(r["random_weights"] for r in results):
        say("* Timed with random weights, since none are bundled.")
    if any(r["cae_paper_seconds"] for r in results):
        say("Paper's: Chen & Lai's own figures on a Core i7, not measured here.")
