"""`dehaze-cli eval`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dehaze_cli.commands import options
from dehaze_cli.errors import DatasetError
from dehaze_cli.evaluation.protocols import PROTOCOLS
from dehaze_cli.networks.registry import DEFAULT_MODEL, MODELS

if TYPE_CHECKING:
    from dehaze_cli.datasets.discovery import Subset
    from dehaze_cli.evaluation.scoring import Candidate, Scored

HEADERS = ("Set", "Model", "Pairs", "PSNR", "SSIM", "CIEDE2000", "ms/image")


@click.command("eval")
@click.argument("dataset", type=options.PATH, required=False)
@click.option(
    "-m", "--model", "models", type=options.MODEL, multiple=True, help="A bundled model; repeatable."
)
@click.option("--weights", multiple=True, metavar="W", help="A checkpoint, as a row of its own; repeatable.")
@click.option("--outputs", type=options.PATH, multiple=True, metavar="DIR", help="Another tool's results.")
@options.hazy
@options.clear
@click.option("--protocol", type=click.Choice(list(PROTOCOLS)), default="default", help="Whose way to score.")
@options.strength
@options.tile
@options.device
@options.engine
@options.precision
@options.threads
@options.json_file
@options.csv_file
@options.report
@options.quiet
def command(
    dataset: Path | None,
    models: tuple[str, ...],
    weights: tuple[str, ...],
    outputs: tuple[Path, ...],
    hazy: Path | None,
    clear: Path | None,
    protocol: str,
    strength: float,
    tile: int | None,
    device: str,
    engine: str,
    precision: str,
    threads: int | None,
    json_file: Path | None,
    csv_file: Path | None,
    report: Path | None,
    quiet: bool,
) -> None:
    """Score models on hazy/clear pairs, such as SOTS or HSTS as downloaded.

    \b
    Example:
      dehaze-cli eval SOTS/ -m guided -m cae --weights run/best.safetensors
    """
    options.require_both(hazy, clear)
    if (dataset is None) == (hazy is None):
        raise click.UsageError("Name a DATASET, or --hazy and --clear.")
    root, subsets = _find_pairs(dataset, hazy, clear)

    from dehaze_cli.checkpoints.loading import load_model
    from dehaze_cli.commands.output import count, progress, say, table, write_csv, write_json
    from dehaze_cli.evaluation import scoring
    from dehaze_cli.evaluation.environment import environment
    from dehaze_cli.evaluation.report import WorstCases, write_report
    from dehaze_cli.inference.dehazer import Dehazer
    from dehaze_cli.inference.device import set_threads

    set_threads(threads)
    rules = PROTOCOLS[protocol]
    saved = [scoring.outputs_candidate(folder, subsets) for folder in outputs]
    loaded: dict[str, Any] = {file: load_model(weights=file) for file in weights}
    # `-m msbdn-large --weights W` can only mean W.
    covered = {model.name for model in loaded.values() if MODELS[model.name].weights == "external"}
    names = models if models or weights or outputs else (DEFAULT_MODEL,)
    chosen = [
        *loaded.items(),
        *((None, load_model(name)) for name in dict.fromkeys(names) if name not in covered),
    ]
    settings: dict[str, Any] = {"precision": precision, "strength": strength, "tile": tile}
    ours = [
        scoring.model_candidate(Dehazer(m, None, device, engine, **settings), w, rules) for w, m in chosen
    ]
    candidates = [*ours, *saved, scoring.UNTOUCHED]

    pairs, scored, worst = sum(len(subset.samples) for subset in subsets), [], WorstCases()
    with progress(pairs * len(candidates), show=not quiet) as show:
        for item, before, after in scoring.evaluate(subsets, candidates, rules):
            scored.append(item)
            show(len(scored), item.image.name)
            if item.candidate is not scoring.UNTOUCHED:
                if not quiet:
                    say(f"{item.image.name}  {_caption(item)}")
                if report:
                    worst.offer(item.scores.psnr, item.image.name, _caption(item), before, after)

    rows = _rows(root, subsets, candidates, scored)
    summary = f"{count(pairs, 'pair')}; protocol {protocol}: {rules.description}"
    say()
    table(HEADERS, rows, text_columns=2)
    say(f"{summary}.")
    for candidate in ours:
        say(f"{candidate.label} ran on {candidate.engine}.")

    if json_file:
        results = [_result(root, subsets, candidate, scored) for candidate in candidates]
        header = {"dataset": root, "protocol": protocol, "pairs": pairs, **settings}
        write_json(json_file, {**header, "environment": environment(), "results": results})
    if csv_file:
        write_csv(
            csv_file, [{"model": s.candidate.label, "protocol": protocol, **_image(root, s)} for s in scored]
        )
    if report:
        write_report(
            report,
            f"Scores on {root.resolve().name}",
            f"{summary}. Worst cases come first",
            worst.comparisons(),
            [HEADERS, *rows],
        )


def _find_pairs(dataset: Path | None, hazy: Path | None, clear: Path | None) -> tuple[Path, list[Subset]]:
    from dehaze_cli.commands.output import count, warn
    from dehaze_cli.datasets.discovery import find_subsets, name_some, pair_folders

    found = [pair_folders(hazy, clear)] if hazy and clear else find_subsets(dataset or Path())
    if not any(subset.paired for subset in found):
        raise DatasetError(
            f"{dataset} holds no pairs: expected `hazy` and `gt` folders, or --hazy and --clear."
        )
    for subset in found:
        if not subset.paired:
            warn(f"{subset.folder}: {count(len(subset.samples), 'photo')} with no reference, not scored.")
        if subset.unmatched:
            warn(f"{subset.folder}: no hazy photo belongs to {name_some(subset.unmatched)}.")
    return dataset or found[0].folder, [subset for subset in found if subset.paired]


def _set_name(root: Path, folder: Path) -> str:
    return root.resolve().name if folder == root else folder.relative_to(root).as_posix()


def _caption(item: Scored) -> str:
    scores = item.scores
    time = f", {scores.ms:,.0f} ms" if scores.ms else ""
    return f"{item.candidate.label}: PSNR {scores.psnr:.2f} dB, SSIM {scores.ssim:.4f}{time}"


def _image(root: Path, item: Scored) -> dict[str, Any]:
    return {"set": _set_name(root, item.subset), "image": item.image.name, **asdict(item.scores)}


def _rows(
    root: Path, subsets: Sequence[Subset], candidates: Sequence[Candidate], scored: Sequence[Scored]
) -> list[list[str]]:
    """The means for each set and, if there are several, over all pairs; then the papers' figures."""
    from dehaze_cli.commands.output import figure
    from dehaze_cli.evaluation.published import published_scores
    from dehaze_cli.evaluation.scoring import mean_scores

    groups = [
        (_set_name(root, s.folder), s.folder, [i for i in scored if i.subset == s.folder]) for s in subsets
    ]
    if len(groups) > 1:
        groups.append(("overall", root, list(scored)))
    rows = []
    for name, folder, items in groups:
        for candidate in candidates:
            own = [item for item in items if item.candidate is candidate]
            mean = mean_scores(own)
            numbers = (
                figure(mean.psnr, 2),
                figure(mean.ssim, 4),
                figure(mean.ciede2000, 2),
                figure(mean.ms, 0),
            )
            rows.append([name, candidate.label, str(len(own)), *numbers])
        for paper in published_scores(folder):
            numbers = figure(paper.psnr, 2), str(paper.ssim or ""), figure(paper.ciede2000, 2), ""
            rows.append([name, paper.label, "", *numbers])
    return rows


def _result(
    root: Path, subsets: Sequence[Subset], candidate: Candidate, scored: Sequence[Scored]
) -> dict[str, Any]:
    from dehaze_cli.evaluation.scoring import mean_scores

    def means(items: Sequence[Scored]) -> dict[str, Any]:
        return {"pairs": len(items), **asdict(mean_scores(items))}

    own = [item for item in scored if item.candidate is candidate]
    return {
        "model": candidate.model,
        "weights": candidate.weights,
        "engine": candidate.engine,
        **means(own),
        "sets": {_set_name(root, s.folder): means([i for i in own if i.subset == s.folder]) for s in subsets},
        "images": [_image(root, item) for item in own],
    }
