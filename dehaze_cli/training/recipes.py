"""How each network is trained: our defaults, and each paper's own settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from dehaze_cli.errors import TrainingError

MAX_BATCH_AND_CROP = 4096
CHOICES = {
    "optimiser": ("muon", "adam"),
    "schedule": ("linear", "steps", "constant"),
    "loss": ("l1", "detail", "mse", "perceptual"),
}


@dataclass(frozen=True)
class Recipe:
    batch: int
    #: The side of the training crops; 0 trains on whole frames. `guided` takes no crops.
    crop: int = 0
    #: Frames are scaled by a factor in this range before a crop is taken.
    min_scale: float = 1.0
    max_scale: float = 1.0
    #: Larger photos are reduced to this side when they are read; 0 keeps their size.
    max_side: int = 1024
    mirror: bool = True
    flip: bool = False
    recolour: bool = True
    optimiser: str = "muon"
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    #: `linear` warms up and decays to zero; `steps` falls by a quarter after each tenth of the run.
    schedule: str = "linear"
    loss: str = "l1"
    #: The run ends after this many passes over the data, unless its time is up first; 0 sets no limit.
    epochs: int = 0
    mixed_precision: bool = True
    #: Keeps BatchNorm's statistics fixed. Those of a small batch shift its colours at random.
    freeze_statistics: bool = False
    #: The most images that a validation scores.
    validation: int = 24

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}")
        if not (self.batch > 0 and self.validation > 0 and self.learning_rate > 0):
            raise ValueError("batch, validation and learning_rate must be positive")
        if not 0 < self.min_scale <= self.max_scale <= 4:
            raise ValueError("scales must satisfy 0 < min_scale <= max_scale <= 4")
        if min(self.max_side, self.epochs, self.weight_decay) < 0 or not (self.crop == 0 or self.crop >= 16):
            raise ValueError("crop must be 0 or at least 16, and no setting may be negative")
        if max(self.batch, self.crop) > MAX_BATCH_AND_CROP:
            raise ValueError(f"batch and crop can be at most {MAX_BATCH_AND_CROP}")


_DEFAULT = {
    "Guided": Recipe(batch=16, validation=160),
    "CAE": Recipe(batch=8, crop=128, min_scale=0.4, learning_rate=2e-3, loss="detail"),
    "MSBDN": Recipe(batch=4, crop=128, min_scale=0.4, learning_rate=6e-4),
}
_AS_PUBLISHED = Recipe(
    batch=1,
    max_side=0,
    recolour=False,
    optimiser="adam",
    learning_rate=1e-4,
    weight_decay=0.0,
    mixed_precision=False,
)
_PAPER = {
    # Sections 3.2 and 4.1.2.
    "CAE": replace(_AS_PUBLISHED, mirror=False, schedule="constant", loss="perceptual", epochs=20),
    # Sections 3.3 and 4.1.
    "MSBDN": replace(
        _AS_PUBLISHED, batch=16, crop=256, min_scale=0.5, flip=True, schedule="steps", loss="mse", epochs=100
    ),
}
#: Trained weights need smaller steps than random ones; `guided`, which only steers a formula, hardly so.
_FINE_TUNING_RATE = {"Guided": 8e-4, "CAE": 6e-4, "MSBDN": 2e-4}


def choose_recipe(name: str, architecture: str, from_scratch: bool) -> Recipe:
    if name == "paper":
        if architecture not in _PAPER:
            raise TrainingError(f"{architecture.lower()} has no paper; leave out --recipe paper.")
        return _PAPER[architecture]
    recipe = _DEFAULT[architecture]
    if from_scratch:
        return recipe
    return replace(recipe, learning_rate=_FINE_TUNING_RATE[architecture], freeze_statistics=True)


Settings = TypeVar("Settings")


def override(settings: Settings, texts: Mapping[str, str]) -> Settings:
    """A copy of a settings dataclass with those of `texts` that name its fields parsed into them."""
    current: Any = settings
    changes = {}
    for name in (field.name for field in fields(current) if field.name in texts):
        try:
            changes[name] = _parse(texts[name], getattr(current, name))
        except (KeyError, ValueError) as error:
            raise TrainingError(
                f"--set {name}={texts[name]}: expected a value like {getattr(current, name)}."
            ) from error
    try:
        changed: Settings = replace(current, **changes)
    except ValueError as error:
        raise TrainingError(f"--set: {error}.") from error
    return changed


def _parse(text: str, like: object) -> object:
    match like:
        case bool():
            return {"true": True, "false": False}[text.lower()]
        case tuple() | list():
            return tuple(int(part) for part in text.strip("()[]").split(","))
        case int():
            return int(text)
        case float():
            if not math.isfinite(number := float(text)):
                raise ValueError(text)
            return number
    return text
