"""`dehaze-cli dehaze`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dehaze_cli.commands import options
from dehaze_cli.formats import FORMATS

if TYPE_CHECKING:
    from dehaze_cli.inference.pipeline import Outcome


@click.command("dehaze")
@click.argument("inputs", nargs=-1, required=True, type=options.PATH, metavar="INPUT...")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default="dehazed",
    metavar="OUT",
    help="A folder (dehazed by default) or, for one photo, a file.",
)
@click.option("-m", "--model", type=options.MODEL, help="The model; guided by default.")
@options.weights
@options.strength
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="Write this format, not each photo's own.",
)
@click.option("--quality", type=click.IntRange(1, 100), metavar="N", help="1 to 100, for lossy formats.")
@click.option("--strip-metadata", is_flag=True, help="Leave out EXIF, XMP and the like.")
@click.option(
    "--overwrite", is_flag=True, help="Redo finished photos and replace other files, never an input."
)
@options.tile
@options.device
@options.engine
@options.precision
@options.threads
@options.json_file
@options.report
@options.quiet
def command(
    inputs: tuple[Path, ...],
    output: Path,
    model: str | None,
    weights: str | None,
    strength: float,
    format_name: str | None,
    quality: int | None,
    strip_metadata: bool,
    overwrite: bool,
    tile: int | None,
    device: str,
    engine: str,
    precision: str,
    threads: int | None,
    json_file: Path | None,
    report: Path | None,
    quiet: bool,
) -> None:
    """Dehaze photos and folders of photos.

    Each result keeps its name, format, metadata and place among the subfolders. Running again skips
    what is done.

    \b
    Example:
      dehaze-cli dehaze holiday/ -o dehazed/ --report before-after.html
    """
    from dehaze_cli.inference.jobs import plan_work

    work = plan_work(inputs, output, format_name)

    from dehaze_cli.commands.output import count, progress, say, warn, write_json
    from dehaze_cli.errors import describe
    from dehaze_cli.inference.dehazer import Dehazer
    from dehaze_cli.inference.device import rank_and_count, set_threads
    from dehaze_cli.inference.pipeline import Pipeline
    from dehaze_cli.photos import SaveOptions

    set_threads(threads)
    dehazer = Dehazer(model, weights, device, engine, precision=precision, strength=strength, tile=tile)
    pipeline = Pipeline(dehazer, work, SaveOptions(None, quality, strip_metadata), overwrite)
    rank, ranks = rank_and_count()
    jobs, tell = work.jobs[rank::ranks], (lambda text: None) if quiet else say
    setup = f"{dehazer.model.name} on {dehazer.device} ({dehazer.engine.name})"
    tell(f"Dehazing {count(len(jobs), 'photo')} with {setup}")

    outcomes, start = [], time.perf_counter()
    with progress(len(jobs), show=not quiet) as show:
        for outcome in pipeline.run(jobs):
            outcomes.append(outcome)
            show(len(outcomes), f"{len(outcomes):,} of {len(jobs):,}")
            if outcome.error:
                warn(f"Error: {outcome.error}")
            elif outcome.status == "done":
                tell(f"{outcome.target}  {_summary(outcome)}")
            for note in outcome.notes:
                warn(f"{outcome.source}: {note}")
    seconds, totals = time.perf_counter() - start, Counter(outcome.status for outcome in outcomes)

    if rank == 0:
        for path in work.unsupported:
            warn(f"{path}: {path.suffix} files are not supported.")
        for error in work.unreadable:
            warn(f"Error: {describe(error)}")
    extras = {
        "skipped as done": totals["skipped"],
        "failed": totals["failed"],
        "unsupported": len(work.unsupported),
        "passed over as earlier results": work.earlier_results,
    }
    rest = "".join(f", {number:,} {what}" for what, number in extras.items() if number)
    tell(f"{totals['done']:,} dehazed in {seconds:.1f} s{rest}. Results are in {output}")

    if json_file:
        header = {"model": dehazer.model.name, "device": dehazer.device, "engine": dehazer.engine.name}
        results = [asdict(outcome) for outcome in outcomes]
        document = {**header, "seconds": seconds, "results": results, "unsupported": work.unsupported}
        write_json(_for_rank(json_file, rank, ranks), document)
    if report:
        _write_report(_for_rank(report, rank, ranks), setup, outcomes)
    if totals["failed"] or work.unreadable:
        raise SystemExit(1)


def _summary(outcome: Outcome) -> str:
    if outcome.status == "skipped":
        return "done in an earlier run"
    tiles = f", {outcome.tiles} tiles" if outcome.tiles > 1 else ""
    return f"{outcome.width}x{outcome.height}{tiles}, {outcome.total_ms:,.0f} ms"


def _for_rank(path: Path, rank: int, ranks: int) -> Path:
    return path.with_stem(f"{path.stem}-{rank}") if ranks > 1 else path


def _write_report(path: Path, setup: str, outcomes: Sequence[Outcome]) -> None:
    from dehaze_cli.evaluation.report import MAX_COMPARISONS, Comparison, preview, write_report
    from dehaze_cli.photos import read_photo
    from dehaze_cli.workers import map_in_order

    def compare(outcome: Outcome) -> Comparison:
        before, after = (preview(read_photo(file)) for file in (outcome.source, outcome.target))
        return Comparison(outcome.target.name, _summary(outcome), before, after)

    shown = [outcome for outcome in outcomes if not outcome.error]
    comparisons = list(map_in_order(compare, shown[:MAX_COMPARISONS], most=2))
    write_report(
        path, "Before and after", f"{len(comparisons):,} of {len(shown):,} photos, by {setup}", comparisons
    )
