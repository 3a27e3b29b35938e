"""Damaged metadata costs at most the metadata; a damaged file gives a PhotoError."""

from contextlib import suppress

import numpy as np
import photo_makers as make
import pytest
from hypothesis import given
from hypothesis import strategies as st
from photo_makers import camera_exif, damaged, quick, saved, scene

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import SaveOptions, encode_photo

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

CURVES = (make.SRGB_CURVE, make.sampled(563), make.sampled(0, 9000, 30_000, 65_535))


def survives(photo, read):
    for name in ("jpeg", "png", "tiff"):
        data, _ = encode_photo(photo, SaveOptions(name))
        assert make.largest_error(read(data).pixels, photo.pixels) <= 40


@quick
@given(block=damaged(camera_exif(6)[6:]) | damaged(camera_exif(3, ">", b"R03\0")[6:]))
def test_damaged_exif(block, read):
    photo = read(saved(scene(), "JPEG", exif=b"Exif\0\0" + block))
    assert sorted(photo.pixels.shape) == [3, 16, 24]
    survives(photo, read)


@quick
@given(profile=damaged(make.matrix_profile(make.DISPLAY_P3, *CURVES)) | damaged(make.GREY_PROFILE))
def test_damaged_profile(profile, read):
    colour = read(saved(scene(1), "JPEG", icc_profile=profile)).colour
    if colour is not None:
        assert np.isfinite(colour.from_srgb(colour.to_srgb(scene() / np.float32(255)))).all()


@quick
@given(
    kind=st.sampled_from([b"iCCP", b"cHRM", b"gAMA", b"pHYs", b"eXIf", b"iTXt", b"zTXt", b"tEXt"]),
    keyword=st.sampled_from(
        [b"", b"XML:com.adobe.xmp\0", b"XML:com.adobe.xmp\0\1", b"Raw profile type exif\0"]
    ),
    rest=st.binary(max_size=12) | st.binary(min_size=32, max_size=32),
)
def test_damaged_png_chunk(kind, keyword, rest, read):
    photo = read(make.png_with(kind, keyword + rest))
    assert np.array_equal(photo.pixels, scene())
    survives(photo, read)


@pytest.mark.parametrize("name", ["jpeg", "webp", "avif", "tiff"])
def test_damaged_container(name, read):
    whole = saved(scene(size=(4, 4)), name, exif=camera_exif(6))
    assert read(whole).orientation == 6

    @quick
    @given(damaged(whole))
    def check(data):
        with suppress(PhotoError):
            pixels = read(data).pixels
            assert pixels.shape[2] == 3
            assert pixels.dtype in (np.uint8, np.uint16)

    check()
