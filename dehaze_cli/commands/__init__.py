"""The command line: one thin click command per file. Torch is imported only once a command runs."""

import gc
import io
import os
import sys
import warnings
from typing import Any

import click

from dehaze_cli import __version__
from dehaze_cli.commands import benchmark, convert, dehaze, evaluate, export, models, synth, train
from dehaze_cli.errors import DehazeError, describe

INTERRUPTED = 130


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Whatever a user can mend ends the command with one line, not a traceback."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            raise SystemExit(INTERRUPTED) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (DehazeError, MemoryError, OSError) as error:
            from dehaze_cli.commands.output import printable

            raise click.ClickException(printable(describe(error))) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="dehaze-cli")
def cli() -> None:
    """Remove haze from photos.

    \b
    Example:
      dehaze-cli dehaze holiday/ -o dehazed/
    """


for module in (dehaze, evaluate, benchmark, train, synth, models, convert, export):
    cli.add_command(module.command)


def run() -> None:
    """The program's entry point."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    warnings.filterwarnings("ignore", module="PIL")  # remarks on odd metadata, which is handled
    try:
        cli(prog_name="dehaze-cli")
    except SystemExit as end:
        if end.code == INTERRUPTED:
            os._exit(INTERRUPTED)  # Ctrl-C shouldn't wait for workers to finish their photos.
        gc.freeze()  # Collecting torch's objects on the way out would take longer than a photo does.
        raise
