"""`dehaze-cli synth`."""

from pathlib import Path

import click

from dehaze_cli.commands import options


@click.command("synth")
@click.argument("data", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, metavar="OUT", help="A new folder.")
@options.hazes
@click.option(
    "--versions", type=click.IntRange(1, 1000), default=1, metavar="N", help="Pairs for each photo."
)
@options.seed
def command(data: Path, output: Path, hazes: tuple[str, ...], versions: int, seed: int | None) -> None:
    """Put synthetic haze on the clear photos in DATA, and write the pairs as PNG.

    `train` does the same as it goes; use this to look at the haze, or to make a test set.

    \b
    Example:
      dehaze-cli synth clear-photos/ -o pairs/ --haze realistic
    """
    from dehaze_cli.commands.output import count, progress, say, warn
    from dehaze_cli.training.pair_writing import plan_pairs, write_pairs

    planned = plan_pairs(data, output, hazes, versions)
    errors: list[str] = []
    with progress(len(planned)) as show:
        for number, error in enumerate(write_pairs(planned, seed or 0, output), 1):
            show(number, f"{number:,} of {len(planned):,}")
            if error:
                if str(error) not in errors:  # Each version of a photo fails alike.
                    warn(f"Error: {error}")
                errors.append(str(error))
    say(f"Wrote {count(len(planned) - len(errors), 'pair')} to {output}")
    if errors:
        raise SystemExit(1)
