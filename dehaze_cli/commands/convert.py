"""`dehaze-cli convert`."""

from pathlib import Path

import click

from dehaze_cli.commands import options


@click.command("convert")
@click.argument("weights")
@options.new_file
@click.option("--half", is_flag=True, help="Store float16, at half the size.")
def command(weights: str, output: Path, half: bool) -> None:
    """Write WEIGHTS as a dehaze-cli checkpoint.

    It reads the MSBDN authors' model.pkl, without running anything in it, and plain state dicts.

    \b
    Example:
      dehaze-cli convert model.pkl -o msbdn.safetensors
    """
    from dehaze_cli.checkpoints.format import save_checkpoint
    from dehaze_cli.checkpoints.loading import load_model
    from dehaze_cli.commands.output import say

    model = load_model(weights=weights)
    save_checkpoint(model, output, half=half)
    say(f"Wrote {model.name} weights to {output}")
