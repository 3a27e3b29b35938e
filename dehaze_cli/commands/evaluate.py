"""`dehaze-cli eval`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dehaze_cli.commands import options
from dehaze_cli.errors import DatasetError
from dehaze_cli.evaluation.protocols import PROTOCOLS
from dehaze_cli.files import real_path
from dehaze_cli.networks.registry import DEFAULT_MODEL, MODELS

if TYPE_CHECKING:
    from dehaze_cli.datasets.discovery import Subset
    from dehaze_cli.evaluation.scoring import Scored

HEADERS = ("Set", "Model", "Pairs", "PSNR", "SSIM", "CIEDE2000", "ms/image")
DECIMALS = {"psnr": 2, "ssim": 4, "ciede2000": 2, "ms": 0}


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

    sets = {subset.folder: _set_name(root, subset.folder) for subset in subsets}
    results = [(c.label, scoring.summarise(c, scored, sets)) for c in candidates]
    rows = _rows(sets, root, results)
    summary = f"{count(pairs, 'pair')}; protocol {protocol}: {rules.description}"
    say()
    table(HEADERS, rows, text_columns=2)
    say(f"{summary}.")
    for candidate in ours:
        say(f"{candidate.label} ran on {candidate.engine}.")

    if json_file:
        header = {"dataset": root, "protocol": protocol, "pairs": pairs, **settings}
        write_json(json_file, {**header, "environment": environment(), "results": [r for _, r in results]})
    if csv_file:
        images = [(label, image) for label, result in results for image in result["images"]]
        write_csv(csv_file, [{"model": label, "protocol": protocol, **image} for label, image in images])
    if report:
        write_report(
            report,
            f"Scores on {real_path(root).name}",
            f"{summary}. Worst cases come first",
            worst.comparisons(),
            [HEADERS, *rows],
        )


def _find_pairs(dataset: Path | None, hazy: Path | None, clear: Path | None) -> tuple[Path, list[Subset]]:
    from dehaze_cli.commands.output import count, warn
    from dehaze_cli.datasets.discovery import find_subsets, pair_folders

    found = [pair_folders(hazy, clear)] if hazy and clear else find_subsets(dataset or Path())
    if not any(subset.paired for subset in found):
        raise DatasetError(
            f"{dataset} holds no pairs: expected `hazy` and `gt` folders, or --hazy and --clear."
        )
    for subset in found:
        if not subset.paired:
            warn(f"{subset.folder}: {count(len(subset.samples), 'photo')} with no reference, not scored.")
        if subset.remark:
            warn(subset.remark)
    return dataset or found[0].folder, [subset for subset in found if subset.paired]


def _set_name(root: Path, folder: Path) -> str:
    return (real_path(root).name or "/") if folder == root else folder.relative_to(root).as_posix()


def _caption(item: Scored) -> str:
    scores = item.scores
    time = f", {scores.ms:,.0f} ms" if scores.ms else ""
    return f"{item.candidate.label}: PSNR {scores.psnr:.2f} dB, SSIM {scores.ssim:.4f}{time}"


def _rows(
    sets: Mapping[Path, str], root: Path, results: Sequence[tuple[str, Mapping[str, Any]]]
) -> list[list[str]]:
    """The means for each set and, if there are several, over all pairs; then the papers' figures."""
    from dehaze_cli.commands.output import figure
    from dehaze_cli.evaluation.published import published_scores

    groups = [(name, folder, [r["sets"][name] for _, r in results]) for folder, name in sets.items()]
    if len(sets) > 1:
        groups.append(("overall", root, [result for _, result in results]))
    rows = []
    for name, folder, all_means in groups:
        for (label, _), means in zip(results, all_means, strict=True):
            numbers = [figure(means[key], decimals) for key, decimals in DECIMALS.items()]
            rows.append([name, label, str(means["pairs"]), *numbers])
        for paper in published_scores(folder):
            numbers = [figure(paper.psnr, 2), str(paper.ssim or ""), figure(paper.ciede2000, 2), ""]
            rows.append([name, paper.label, "", *numbers])
    return rows
