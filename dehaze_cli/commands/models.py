"""`dehaze-cli models`."""

import click

from dehaze_cli.networks.registry import MODELS

WEIGHTS = {"bundled": "bundled", "external": "--weights", "none": "not needed"}


@click.command("models")
def command() -> None:
    """List the models.

    \b
    Example:
      dehaze-cli models
    """
    import torch

    from dehaze_cli.commands.output import table

    with torch.device("meta"):
        sizes = {name: sum(p.numel() for p in spec.build().parameters()) for name, spec in MODELS.items()}
    rows = [(name, spec.summary, WEIGHTS[spec.weights], f"{sizes[name]:,}") for name, spec in MODELS.items()]
    table(("Model", "What it is", "Weights", "Parameters"), rows, text_columns=3)
