"""Work for Little CMS: profiles for colour that files tag in other ways, and look-up-table conversion."""

import struct
from collections.abc import Sequence

import numpy as np
from imagecodecs import CMS, CmsError, cms_profile, cms_transform

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import icc
from dehaze_cli.photos.colour import SRGB_CURVE
from dehaze_cli.photos.samples import Samples, squeeze

# Chromaticities are x and y of white, red, green and blue.
SRGB = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_CICP_PRIMARIES = {  # ITU-T H.273, table 2
    5: (0.3127, 0.329, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
# Table 3. Viewers show the video curves, such as BT.709's, as sRGB.
_CICP_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}
_CICP_HDR = {16: "PQ", 18: "HLG"}


def adobe_rgb_profile() -> bytes:
    return _undated(cms_profile("adobergb"))


def make_profile(chromaticities: Sequence[float], gamma: float | None, *, grey: bool) -> bytes:
    """A profile with this gamma, or else sRGB's curve. Empty where sRGB says the same."""
    if gamma is None and (grey or np.allclose(chromaticities, SRGB, atol=0.002)):
        return b""
    if grey:
        return _undated(cms_profile("gray", gamma=gamma))
    xy_luminance = np.insert(np.reshape(chromaticities, (4, 2)), 2, 1, axis=1)
    table = SRGB_CURVE.decode(np.linspace(0, 1, 1024, dtype=np.float32)) if gamma is None else None
    white, primaries = xy_luminance[0].tolist(), xy_luminance[1:].ravel().tolist()
    try:
        profile = _undated(
            cms_profile("rgb", whitepoint=white, primaries=primaries, gamma=gamma, transferfunction=table)
        )
        return profile if icc.colour_space(profile) else b""
    except (CmsError, ValueError):
        # Viewers ignore impossible chromaticities too.
        return b""


def cicp_profile(primaries: int, transfer: int, *, grey: bool) -> bytes:
    """A profile for the code points of AVIF, HEIC and PNG. Empty for sRGB or unspecified colour."""
    if transfer in _CICP_HDR:
        raise PhotoError(
            f"HDR photos ({_CICP_HDR[transfer]}) are not supported; export a standard-range copy"
        )
    return make_profile(_CICP_PRIMARIES.get(primaries, SRGB), _CICP_GAMMAS.get(transfer), grey=grey)


def convert_to_srgb(samples: Samples, profile: bytes) -> Samples | None:
    """sRGB at the same depth, which Pillow's ImageCms can't give. None if the profile is damaged."""
    model = {icc.GREY: "gray", icc.RGB: "rgb", icc.CMYK: "cmyk"}[icc.colour_model(profile)]
    try:
        converted: Samples = cms_transform(
            np.ascontiguousarray(squeeze(samples)),
            profile,
            cms_profile("srgb"),
            colorspace=model,
            outcolorspace="rgb",
            intent=CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=CMS.FLAGS.BLACKPOINTCOMPENSATION,
        )
    except CmsError:
        return None
    return converted


def _undated(profile: bytes) -> bytes:
    """With a fixed creation date, so that the same photo always gives the same file."""
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]
