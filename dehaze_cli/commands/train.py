"""`dehaze-cli train`."""

import math
import os
import shlex
import subprocess
from pathlib import Path

import click

from dehaze_cli.commands import options
from dehaze_cli.networks.registry import TRAINABLE_MODELS


@click.command("train")
@click.argument("data", nargs=-1, type=options.PATH)
@click.option("-m", "--model", type=click.Choice(TRAINABLE_MODELS), help="The network; guided by default.")
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="RUN", help="A new folder for the run."
)
@options.weights
@click.option("--from-scratch", is_flag=True, help="Start from random weights.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="N",
    help="Active training time, to which the schedule is fitted; 10 by default.",
)
@click.option("--resume", is_flag=True, help="Go on with the run in RUN.")
@click.option("--val", type=options.PATH, metavar="DIR", help="Validate on this, not on held-out scenes.")
@options.hazy
@options.clear
@options.hazes
@click.option("--recipe", type=click.Choice(["default", "paper"]), help="paper trains as published.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change a recipe or network setting."
)
@options.seed
@options.device
@options.threads
def command(
    data: tuple[Path, ...],
    model: str | None,
    output: Path,
    weights: str | None,
    from_scratch: bool,
    minutes: float | None,
    resume: bool,
    val: Path | None,
    hazy: Path | None,
    clear: Path | None,
    hazes: tuple[str, ...],
    recipe: str | None,
    settings: tuple[str, ...],
    seed: int | None,
    device: str,
    threads: int | None,
) -> None:
    """Fine-tune a model on hazy/clear pairs, or on clear photos with synthetic haze.

    \b
    Example:
      dehaze-cli train my-pairs/ -m guided --minutes 3 -o run
      dehaze-cli dehaze photos/ --weights run/best.safetensors
    """
    options.require_both(hazy, clear)
    if weights and from_scratch:
        raise click.UsageError("--weights and --from-scratch exclude each other.")
    if minutes is not None and math.isnan(minutes):  # It passes any range, and the run would never end.
        raise click.UsageError("--minutes must be a number.")
    if not (data or hazy or resume):
        raise click.UsageError("Name at least one folder to train on.")

    from dehaze_cli.commands.output import count, progress, say, warn
    from dehaze_cli.files import real_path
    from dehaze_cli.inference.device import resolve_device, set_threads
    from dehaze_cli.training.launch import launch
    from dehaze_cli.training.plan import Request, absolute

    set_threads(threads)
    request = Request(
        data=tuple(str(real_path(folder)) for folder in data),
        model=model,
        weights=weights,
        from_scratch=from_scratch,
        minutes=minutes,
        val=absolute(val),
        hazy=absolute(hazy),
        clear=absolute(clear),
        hazes=hazes,
        recipe=recipe,
        settings={name.replace("-", "_"): value for name, _, value in (s.partition("=") for s in settings)},
        seed=seed,
    )
    with launch(request, output, resume, resolve_device(device)) as (trainer, subsets, left_out):
        if not trainer.ranks.leads:
            for _ in trainer.run():
                pass
            return
        for subset in subsets:
            say(f"{subset.folder}: {count(len(subset.samples), 'pair' if subset.paired else 'clear photo')}")
            if subset.remark:
                warn(subset.remark)
        for subset in left_out:
            warn(f"{subset.folder}: left out, as {subset.unfit}.")
        resumed = f", from step {trainer.progress.step:,}" if trainer.progress.step else ""
        say(
            f"Training {trainer.state.model.name} on {trainer.ranks.device} with "
            f"{count(len(trainer.items), 'image')}, validating on {len(trainer.pairs)}{resumed}"
        )
        with progress(1) as show:
            for update in trainer.run():
                label = f"step {update.step:,}" + (f", loss {update.loss:.4f}" if update.loss else "")
                show(update.fraction, label)
                if update.psnr is not None:
                    say(f"{update.fraction:4.0%}  validation {update.psnr:.2f} dB  {label}")

    done = trainer.progress
    say(f"Validation PSNR: {done.start_psnr:.2f} dB before, {done.best_psnr:.2f} dB after.")
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    say(f"Use it with: dehaze-cli dehaze PHOTOS --weights {join([str(trainer.folder.best)])}")
