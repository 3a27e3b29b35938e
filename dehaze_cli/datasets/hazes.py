"""The named kinds of synthetic haze. Free of torch, so that `--help` can list them."""

from collections.abc import Mapping

#: Each name gives the share of samples that each protocol of `synthesis` gets.
HAZES: Mapping[str, Mapping[str, float]] = {
    "reside-indoor": {"reside-indoor": 1},
    "reside-outdoor": {"reside-outdoor": 1},
    "realistic": {"realistic": 1},
    "none": {"none": 1},
    "indoor": {"reside-indoor": 0.72, "realistic": 0.18, "none": 0.1},
    "outdoor": {"reside-outdoor": 0.36, "realistic": 0.5, "none": 0.14},
    "indoor-plain": {"reside-indoor": 0.88, "realistic": 0.06, "none": 0.06},
    "outdoor-plain": {"reside-outdoor": 0.75, "realistic": 0.17, "none": 0.08},
}
PROTOCOLS = ("reside-indoor", "reside-outdoor", "realistic", "none")


def haze_for(folder_name: str, choices: tuple[str, ...] = ()) -> str:
    """The haze for a folder of clear photos. `choices` are `NAME` for all folders, or `FOLDER=NAME`."""
    chosen = {folder: name for folder, _, name in (choice.rpartition("=") for choice in choices)}
    default = "indoor" if folder_name.lower() == "indoor" else "outdoor"
    return chosen.get(folder_name, chosen.get("", default))
