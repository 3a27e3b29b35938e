from dataclasses import replace

import numpy as np
import pytest
from photo_makers import P3_PROFILE, XMP, camera_exif, lut_profile, opened, saved, scene
from PIL import Image, ImageOps

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import from_pil, to_pil


@pytest.mark.parametrize(
    ("mode", "expected"),
    {
        "RGB": "RGB",
        "RGBA": "RGBA",
        "L": "L",
        "LA": "LA",
        "1": "RGB",
        "P": "RGB",
        "CMYK": "RGB",
        "HSV": "RGB",
    }.items(),
)
def test_modes(mode, expected):
    image = Image.fromarray(scene(4 if "A" in mode else 3)).convert(mode)
    result = to_pil(from_pil(image))
    assert result.mode == expected
    assert np.array_equal(result, image.convert(expected))


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4"])
def test_16_bit_grey_stays_16_bit(dtype):
    values = scene(1, np.uint16)[..., 0]
    result = to_pil(from_pil(Image.fromarray(values.astype(dtype))))
    assert result.mode == "I;16"
    assert np.array_equal(result, values)


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_a_transparent_colour_becomes_alpha(mode):
    image = Image.fromarray(scene()).convert(mode)
    image.info["transparency"] = image.getpixel((0, 0))
    result = to_pil(from_pil(image))
    assert np.array_equal(result.convert("RGBA"), image.convert("RGBA"))
    assert "transparency" not in result.info


@pytest.mark.parametrize("name", ["jpeg", "png", "tiff"])
def test_the_result_is_stored_and_shown_as_the_source(name):
    source = saved(scene(), name, exif=camera_exif(6), icc_profile=P3_PROFILE, dpi=(300, 300))
    image = opened(source)
    photo = from_pil(image)
    result = to_pil(replace(photo, pixels=255 - photo.pixels))
    assert np.array_equal(photo.pixels, ImageOps.exif_transpose(opened(source)))
    assert np.array_equal(result, 255 - np.asarray(image))
    assert np.array_equal(ImageOps.exif_transpose(result), 255 - photo.pixels)
    assert result.info["icc_profile"] == P3_PROFILE
    assert result.info["dpi"] == image.info["dpi"]


def test_a_loaded_tiff_is_not_turned_twice():
    source = saved(scene(), "TIFF", tiffinfo={274: 6, 700: XMP % 6})
    assert np.array_equal(from_pil(opened(source)).pixels, np.rot90(scene(), -1))


def test_info_is_kept_where_it_is_still_true():
    image = Image.new("CMYK", (2, 2))
    image.info = {"icc_profile": lut_profile(b"CMYK", 4), "Title": "Alps"}
    assert to_pil(from_pil(image)).info == {"Title": "Alps"}
    assert "icc_profile" in image.info


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.new("F", (2, 2)), "floating-point"),
        (Image.new("I", (2, 2), 70_000), "32-bit"),
        (Image.new("RGB", (0, 2)), "no pixels"),
    ],
)
def test_refusals(image, cause):
    with pytest.raises(PhotoError, match=cause):
        from_pil(image)
