"""Options that several commands share."""

import os
from pathlib import Path

import click

from dehaze_cli.datasets.hazes import HAZES
from dehaze_cli.formats import PHOTO_SUFFIXES, UNSUPPORTED_SUFFIXES
from dehaze_cli.inference import MAX_STRENGTH
from dehaze_cli.networks.registry import MODELS

PATH = click.Path(path_type=Path, readable=False)
FILE = click.Path(path_type=Path, dir_okay=False, readable=False)
MODEL = click.Choice(list(MODELS), case_sensitive=False)
ENGINE = click.Choice(["auto", "eager"])


def _check_hazes(
    context: click.Context, option: click.Parameter, choices: tuple[str, ...]
) -> tuple[str, ...]:
    for choice in choices:
        click.Choice(list(HAZES)).convert(choice.rpartition("=")[2], option, context)
    return choices


def _check_report(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """A report replaces an earlier report, but never a photo or weights. It must not fail after the work."""
    if path is None:
        return None
    from dehaze_cli.files import real_path
    from dehaze_cli.photos import looks_like_photo

    precious = PHOTO_SUFFIXES | UNSUPPORTED_SUFFIXES | {".safetensors", ".pt", ".pth", ".pkl"}
    if path.suffix.lower() in precious or (path.is_file() and looks_like_photo(path)):
        raise click.BadParameter(f"{path} is the name of a photo or checkpoint.")
    real = real_path(path)
    if context.meta.setdefault(f"dehaze_cli.report.{real}", option) is not option:
        raise click.BadParameter(f"{path} is named for two reports.")
    folder = next((parent for parent in real.parents if parent.exists()), real.parent)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise click.ClickException(f"{path} can't be written: {folder} is not a writable folder.")
    return path


def _check_new(context: click.Context, option: click.Parameter, path: Path) -> Path:
    if path.exists():
        raise click.ClickException(f"{path} exists already; choose another name or remove it.")
    return path


new_file = click.option("-o", "--output", type=FILE, required=True, callback=_check_new, help="A new file.")
weights = click.option(
    "--weights", metavar="W", help="A checkpoint, or hf://owner/repo/file[@revision], for the bundled one."
)
device = click.option(
    "--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where to run; auto prefers a GPU."
)
engine = click.option(
    "--engine", type=ENGINE, default="auto", help="auto is the tuned path, eager is plain PyTorch."
)
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "bfloat16", "float16"]),
    default="auto",
    help="auto is the fastest that the device has.",
)
strength = click.option(
    "--strength",
    type=click.FloatRange(0, MAX_STRENGTH),
    default=1.0,
    help=f"0 removes no haze, 1 is the default, {MAX_STRENGTH} the most.",
)
tile = click.option(
    "--tile",
    type=click.IntRange(min=0),
    metavar="N",
    help="Tile side for cae and msbdn; 0 runs whole images.",
)
threads = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="CPU threads; by default, all that are allowed.",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32), metavar="N", help="Seeds every random choice; 0 by default."
)
json_file = click.option(
    "--json", "json_file", type=FILE, callback=_check_report, help="Write the results as JSON."
)
report = click.option(
    "--report", type=FILE, callback=_check_report, help="Write an HTML page of before/after sliders."
)
csv_file = click.option(
    "--csv", "csv_file", type=FILE, callback=_check_report, help="Write each image's scores as CSV."
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Print no line for each image, and no progress.")
hazy = click.option("--hazy", type=PATH, metavar="DIR", help="A folder of hazy photos, to pair with --clear.")
clear = click.option("--clear", type=PATH, metavar="DIR", help="Their ground truth, under matching names.")
hazes = click.option(
    "--haze",
    "hazes",
    multiple=True,
    metavar="[FOLDER=]NAME",
    callback=_check_hazes,
    help=f"The haze to put on clear photos: {', '.join(HAZES)}.",
)


def require_both(hazy: Path | None, clear: Path | None) -> None:
    if (hazy is None) != (clear is None):
        raise click.UsageError("--hazy and --clear go together.")
