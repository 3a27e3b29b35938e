import io
import struct

import imagecodecs
import numpy as np
import photo_makers as make
import pytest
from photo_makers import displayed, largest_error, opened, saved, scene
from PIL import Image, ImageCms

from dehaze_cli.photos import SaveOptions, encode_photo

RAMP = np.linspace(0, 1, 256)
PROFILES = {
    "Display P3": make.P3_PROFILE,
    "Adobe RGB": make.matrix_profile(make.ADOBE_RGB, make.sampled(563)),
    "ProPhoto": make.matrix_profile(make.PROPHOTO, make.parametric(0, 1.8)),
    "ROMM": make.matrix_profile(make.PROPHOTO, make.parametric(3, 1.8, 1, 0, 1 / 16, 1 / 32)),
    "linear": make.matrix_profile(make.SRGB, make.sampled()),
    "table": make.matrix_profile(make.ADOBE_RGB, make.sampled(*np.rint(RAMP**2.2 * 65535).astype(int))),
    "three curves": make.matrix_profile(
        make.DISPLAY_P3, make.sampled(512), make.parametric(2, 2.2, 0.985, 0.01, 0.01), make.SRGB_CURVE
    ),
}
LEVELS = [0, 1, 4, 12, 40, 100, 180, 255]
CUBE = np.stack(np.meshgrid(LEVELS, LEVELS, LEVELS), axis=-1).reshape(8, 64, 3).astype(np.uint8)


def as_srgb(photo):
    values = photo.colour.to_srgb(photo.pixels / np.float32(np.iinfo(photo.pixels.dtype).max))
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8)


@pytest.mark.parametrize("name", PROFILES)
def test_conversion_agrees_with_little_cms(name, read):
    photo = read(saved(CUBE, "PNG", icc_profile=PROFILES[name]))
    assert np.array_equal(photo.pixels, CUBE)
    assert largest_error(as_srgb(photo), displayed(CUBE, PROFILES[name])) <= 2.01


@pytest.mark.parametrize("name", PROFILES)
def test_the_round_trip_is_exact(name, read):
    colour = read(saved(CUBE, "PNG", icc_profile=PROFILES[name])).colour
    values = CUBE / np.float32(255)
    values.flags.writeable = False
    back = colour.from_srgb(colour.to_srgb(values))
    assert back.dtype == np.float32
    assert np.abs(back - values).max() < 1e-4


def test_p3_red_lies_outside_srgb(read):
    colour = read(saved(CUBE, "PNG", icc_profile=make.P3_PROFILE)).colour
    # CSS Color 4 gives these values for color(display-p3 1 0 0).
    assert colour.to_srgb(np.float32([1, 0, 0])) == pytest.approx([1.093, -0.2267, -0.1501], abs=2e-3)


def test_srgb_profiles_need_no_conversion_and_are_kept(read):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photo = read(saved(scene(), "JPEG", icc_profile=profile))
    assert photo.colour is None
    assert opened(encode_photo(photo, SaveOptions())[0]).info["icc_profile"] == profile
    assert read(make.png_with(b"gAMA", struct.pack(">I", 45455))).colour is None


@pytest.mark.parametrize(
    ("data", "twin"),
    [
        (make.png_with(b"cICP", bytes([12, 13, 0, 1])), "Display P3"),
        (
            make.png_with(b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)),
            "Display P3",
        ),
        (make.png_with(b"gAMA", struct.pack(">I", 100_000)), "linear"),
        (imagecodecs.avif_encode(scene(), 100, primaries=12, transfer=13, numthreads=1), "Display P3"),
        (saved(scene(), "JPEG", exif=make.camera_exif(interop=b"R03\0")), "Adobe RGB"),
    ],
    ids=["cICP", "cHRM", "gAMA", "nclx", "DCF"],
)
def test_colour_tagged_without_a_profile(data, twin, read):
    photo = read(data)
    expected = displayed(photo.pixels, PROFILES[twin])
    assert largest_error(as_srgb(photo), expected) <= 1.01
    image = opened(encode_photo(photo, SaveOptions("tiff"))[0])
    assert largest_error(displayed(np.asarray(image), image.info["icc_profile"]), expected) <= 1.01


def test_png_gets_its_own_colour_chunks_back(read):
    data, _ = encode_photo(read(make.png_with(b"gAMA", struct.pack(">I", 100_000))), SaveOptions())
    assert opened(data).info == {"gamma": 1.0}


@pytest.mark.parametrize(
    ("profile", "channels", "target"),
    [(make.P3_PROFILE, 3, "bmp"), (make.GREY_PROFILE, 1, "webp")],
    ids=["P3", "grey"],
)
def test_a_profile_that_the_format_cannot_hold_is_applied(profile, channels, target, read):
    photo = read(saved(scene(channels), "PNG", icc_profile=profile))
    data, notes = encode_photo(photo, SaveOptions(target))
    assert "icc_profile" not in opened(data).info
    assert largest_error(opened(data), displayed(scene(channels), profile)) <= 1.01
    assert "converted to sRGB" in notes[0]


@pytest.mark.parametrize(("mode", "model"), [("RGB", b"RGB "), ("CMYK", b"CMYK")])
def test_look_up_table_profiles_are_applied_and_dropped(mode, model, read):
    image = Image.new(mode, (8, 8), (255, 30, 200, 0)[: len(mode)])
    photo = read(saved(image, "TIFF", icc_profile=make.lut_profile(model, len(mode))))
    data, notes = encode_photo(photo, SaveOptions())
    assert photo.colour is None
    assert photo.pixels.min() >= 254
    assert "icc_profile" not in opened(data).info
    assert len(notes) == 1 and "converted" in notes[0]


@pytest.mark.parametrize("profile", [make.P3_PROFILE[:150], make.GREY_PROFILE], ids=["cut", "grey"])
def test_an_unusable_profile_is_left_out(profile, read):
    photo = read(saved(scene(), "WEBP", icc_profile=profile, lossless=True))
    assert np.array_equal(photo.pixels, scene())
    assert (photo.colour, photo.metadata.icc) == (None, b"")
    assert "profile is damaged" in photo.notes[0]


@pytest.mark.parametrize("model", ["guided", "cae"])
@pytest.mark.parametrize("name", ["Display P3", "Adobe RGB", "ProPhoto"])
def test_a_wide_gamut_file_gets_the_correction_of_its_srgb_twin(name, model, hazy_photo, run, tmp_path):
    hazy = Image.fromarray(hazy_photo())
    wide = ImageCms.profileToProfile(hazy, ImageCms.createProfile("sRGB"), io.BytesIO(PROFILES[name]))
    hazy.save(tmp_path / "srgb.png")
    wide.save(tmp_path / "wide.png", icc_profile=PROFILES[name])
    run("dehaze", tmp_path, "-o", tmp_path / "out", "-m", model)
    twin, result = (Image.open(tmp_path / "out" / file) for file in ("srgb.png", "wide.png"))
    assert result.info["icc_profile"] == PROFILES[name]
    assert np.abs(displayed(np.array(result), PROFILES[name]) - np.array(twin, float)).mean() < 2
