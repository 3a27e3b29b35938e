"""The papers' own figures, to print beside ours. None of them was measured here."""

import re
from dataclasses import dataclass
from pathlib import Path

from dehaze_cli.files import real_path


@dataclass(frozen=True)
class Published:
    label: str
    psnr: float | None = None
    ssim: float | None = None
    ciede2000: float | None = None


_CAE, _MSBDN = "cae, its paper's figure", "msbdn-large, its paper's figure"
#: By the end of a data set's path, in lower case without punctuation.
_SCORES = {
    "sots": (Published(_MSBDN, 33.79, 0.984), Published("msbdn, its paper's figure", 32.07)),
    "sots(indoor|nyuhaze500)": (Published(_CAE, 24.56, 0.9126),),
    "hsts(synthetic)?": (Published(_CAE, 20.08, 0.8169),),
    "hazerd(data)?": (Published(_MSBDN, None, 0.881, 10.36),),
    "ihazy?e?(ntire2018|test)?": (Published(f"{_MSBDN}, trained on this set", 23.93, 0.891),),
    "ohazy?e?(ntire2018|test)?": (Published(f"{_MSBDN}, trained on this set", 24.36, 0.749),),
}
#: Seconds for an image of that size on a Core i7, from Table IV of the CAE paper.
CAE_PAPER_SECONDS = {"cae": 1.13, "dcp": 1.62}
CAE_PAPER_SIZE = "620x460"


def published_scores(folder: Path) -> tuple[Published, ...]:
    names = [re.sub("[^a-z0-9]", "", part.lower()) for part in real_path(folder).parts[-2:]]
    for pattern, scores in _SCORES.items():
        if re.fullmatch(pattern, names[-1]) or re.fullmatch(pattern, "".join(names)):
            return scores
    return ()
