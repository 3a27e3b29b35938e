"""`dehaze-cli export`."""

from pathlib import Path

import click

from dehaze_cli.commands import options
from dehaze_cli.networks.registry import TRAINABLE_MODELS


@click.command("export")
@click.option("-m", "--model", type=click.Choice(TRAINABLE_MODELS), help="The network; guided by default.")
@options.weights
@options.new_file
def command(model: str | None, weights: str | None, output: Path) -> None:
    """Write a network as ONNX, for any image size.

    \b
    Example:
      dehaze-cli export -m guided -o guided.onnx
    """
    from dehaze_cli.checkpoints.loading import load_model
    from dehaze_cli.checkpoints.onnx_export import export_onnx
    from dehaze_cli.commands.output import say

    loaded = load_model(model, weights)
    export_onnx(loaded, output)
    multiple = loaded.network.multiple
    sides = f", with sides that are multiples of {multiple}" if multiple > 1 else ""
    say(f"Wrote {loaded.name} to {output}. It takes 1x3xHxW float32 RGB in [0, 1]{sides}.")
