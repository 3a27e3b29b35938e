import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from photo_makers import (
    MAKER_NOTE,
    P3_PROFILE,
    THUMBNAIL,
    XMP,
    camera_exif,
    largest_error,
    opened,
    png_with,
    saved,
    scene,
)
from PIL import Image, ImageOps, JpegImagePlugin
from PIL.ExifTags import IFD, Base

from dehaze_cli.errors import PhotoError
from dehaze_cli.photos import Metadata, Photo, SaveOptions, encode_photo, read_photo

KEEP = SaveOptions()


def in_pillow(data):
    """As another program sees the file."""
    if data[4:11] == b"ftyphei":
        return pytest.importorskip("pillow_heif").open_heif(io.BytesIO(data)).to_pillow()
    return opened(data)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_kind_in_every_format(format_name, channels, dtype, read):
    source = read(imagecodecs.png_encode(scene(channels, dtype)))
    data, notes = encode_photo(source, SaveOptions(format_name))
    result = read(data)
    bits = min(
        8 * source.pixels.itemsize, {"png": 16, "tiff": 16, "avif": 12, "heic": 12}.get(format_name, 8)
    )
    reduced = bits < 8 * source.pixels.itemsize
    tolerance = 4 if format_name == "jpeg" else 255 / (2**bits - 1) if reduced else 0
    assert result.format == format_name
    assert result.pixels.dtype == (np.uint8 if bits == 8 else np.uint16)
    assert largest_error(result.pixels, source.pixels) <= tolerance
    assert any(f"reduced to {bits}" in note for note in notes) == reduced
    if channels % 2 or format_name == "jpeg":
        assert result.alpha is None
        assert any("alpha" in note for note in notes) == (channels % 2 == 0)
    else:
        assert largest_error(result.alpha, source.alpha) <= tolerance
    if format_name != "webp" and (format_name, channels) not in (("bmp", 2), ("heic", 2)):
        assert result.grey == source.grey


def test_one_pixel(format_name, read):
    pixel = np.array([[[90, 120, 150]]], np.uint8)
    assert largest_error(read(encode_photo(Photo(pixel, format_name), KEEP)[0]).pixels, pixel) <= 3


@pytest.mark.parametrize("name", ["webp", "avif"])
def test_lossy_colour_leaves_alpha_exact(name):
    alpha = np.random.default_rng(0).integers(0, 256, (16, 24), np.uint8)
    data, _ = encode_photo(Photo(scene(), name, alpha=alpha), SaveOptions(quality=30))
    assert np.array_equal(opened(data).getchannel("A"), alpha)


def test_lossless_webp_stays_lossless_unless_a_quality_is_given(read):
    photo = read(saved(scene(), "WEBP", lossless=True))
    assert np.array_equal(opened(encode_photo(photo, KEEP)[0]), scene())
    assert encode_photo(photo, SaveOptions(quality=80))[0][12:16] == b"VP8 "
    assert encode_photo(read(saved(scene(), "WEBP")), KEEP)[0][12:16] == b"VP8 "


def test_jpeg_quality():
    for quality, expected, sampling in ((None, 95, 0), (60, 60, 2)):
        image = opened(encode_photo(Photo(scene(), "jpeg"), SaveOptions(quality=quality))[0])
        assert image.quantization == opened(saved(scene(), "JPEG", quality=expected)).quantization
        assert JpegImagePlugin.get_sampling(image) == sampling


@pytest.mark.parametrize("order", "<>")
def test_camera_metadata_reaches_every_format(format_name, order, read):
    source = saved(
        scene(), "JPEG", exif=camera_exif(6, order), xmp=XMP % 6, icc_profile=P3_PROFILE, dpi=(300, 300)
    )
    photo = read(source)
    data, notes = encode_photo(photo, SaveOptions(format_name))
    image = in_pillow(data)
    assert THUMBNAIL not in data
    if format_name == "bmp":
        assert len(notes) == 3
        return
    assert notes == ()
    tags = image.getexif()
    assert tags[Base.Make] == "Cam"
    assert tags.get_ifd(IFD.GPSInfo) == {1: "N"}
    details = tags.get_ifd(IFD.Exif)
    assert details[Base.MakerNote] == MAKER_NOTE
    assert (details[Base.ExifImageWidth], details[Base.ExifImageHeight]) == image.size
    assert not tags.get_ifd(IFD.IFD1)
    block = data if format_name == "tiff" else image.info["exif"].removeprefix(b"Exif\0\0")
    assert block.index(MAKER_NOTE) == 300
    assert read(data).metadata.exif.index(MAKER_NOTE) == 300
    assert image.info["xmp"] == XMP % (6 if format_name == "jpeg" else 1)
    assert image.info["icc_profile"] == P3_PROFILE
    if format_name in ("jpeg", "png", "tiff"):
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.02)
    assert largest_error(ImageOps.exif_transpose(image), photo.pixels) <= 8


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["jpeg", "png", "tiff", "webp", "avif"])
def test_the_same_format_keeps_its_layout(name, orientation, read):
    source = saved(scene(3 if name == "jpeg" else 4), name, exif=camera_exif(orientation))
    photo = read(source)
    image = opened(encode_photo(replace(photo, pixels=255 - photo.pixels), KEEP)[0])
    assert image.getexif().get(Base.Orientation, 1) == orientation
    shown = np.asarray(ImageOps.exif_transpose(image))
    assert largest_error(255 - shown[..., :3], photo.pixels) <= 10
    if name != "jpeg":
        assert np.array_equal(shown[..., 3], photo.alpha)


def test_stripping_keeps_only_the_look(format_name, read):
    photo = read(
        saved(scene(), "JPEG", exif=camera_exif(6), xmp=XMP % 6, icc_profile=P3_PROFILE, comment="Ann")
    )
    data, _ = encode_photo(photo, SaveOptions(format_name, strip_metadata=True))
    image = in_pillow(data)
    assert not any(secret in data for secret in (b"Ann", b"Cam\0", MAKER_NOTE))
    assert image.size == (16, 24)
    assert image.getexif().get(Base.Orientation, 1) == 1
    assert image.info.get("icc_profile") == (None if format_name == "bmp" else P3_PROFILE)


def test_captions_are_kept_and_photoshop_thumbnails_are_not(read):
    iptc = b"\x1c\x02\x78\x00\x04Alps"
    resources = b"".join(
        b"8BIM" + code + b"\0\0" + len(value).to_bytes(4) + value + bytes(len(value) % 2)
        for code, value in ((b"\4\4", iptc), (b"\4\x0c", THUMBNAIL))
    )
    segment = b"\xff\xed" + (16 + len(resources)).to_bytes(2) + b"Photoshop 3.0\0" + resources
    photo = read(saved(scene(), "JPEG", extra=segment, comment="Dawn"))
    info = opened(encode_photo(photo, KEEP)[0]).info
    assert (info["photoshop"], info["comment"]) == ({0x0404: iptc}, b"Dawn")
    assert read(encode_photo(photo, SaveOptions("tiff"))[0]).metadata.iptc == iptc
    assert opened(encode_photo(read(png_with(b"tEXt", b"Title\0Alps")), KEEP)[0]).info["Title"] == "Alps"


def test_what_follows_a_jpeg_is_reported(read):
    stereo = saved(scene(), "MPO", save_all=True, append_images=[Image.fromarray(255 - scene())])
    data, notes = encode_photo(read(stereo), KEEP)
    assert opened(data).format == "JPEG"
    assert largest_error(opened(data), opened(stereo)) <= 4
    assert len(notes) == 1 and "second frame" in notes[0]

    packet = b'<d hdrgm:Version="1.0" a="b">%s</d>'
    stale = b"<Container:Directory><i/></Container:Directory><xmp:Thumbnails>/9j/</xmp:Thumbnails>"
    ultra_hdr = saved(scene(), "JPEG", xmp=packet % stale) + saved(scene(1), "JPEG")
    data, notes = encode_photo(read(ultra_hdr + b"\0\0\0\x18ftypmp42"), KEEP)
    assert opened(data).info["xmp"] == b'<d a="b"></d>'
    assert len(notes) == 2 and "gain map" in notes[0] and "video" in notes[1]


@pytest.mark.parametrize("format_name", ["avif", "heic"], indirect=True)
def test_a_heif_gain_map_is_reported(format_name, read):
    data, _ = encode_photo(Photo(scene(), format_name, metadata=Metadata(xmp=XMP % 1)), KEEP)
    assert read(data).notes == ()
    assert read(data.replace(b"mime", b"tmap")).notes == ("the HDR gain map was not carried over",)


def test_metadata_beyond_one_jpeg_segment():
    profile = P3_PROFILE + bytes(70_000)
    data, notes = encode_photo(
        Photo(scene(), "jpeg", metadata=Metadata(icc=profile, xmp=b" " * 70_000)), KEEP
    )
    assert opened(data).info["icc_profile"] == profile
    assert notes == ("XMP was left out, as JPEG can't hold so much",)


def test_heic_arrives_upright_and_is_not_turned_twice(read):
    pillow_heif = pytest.importorskip("pillow_heif")
    source = io.BytesIO()
    pillow_heif.encode("RGB", (24, 16), scene().tobytes(), source, exif=camera_exif(6), quality=95)
    photo = read(source.getvalue())
    assert largest_error(photo.pixels, np.rot90(scene(), -1)) <= 6
    for name in ("heic", "jpeg"):
        image = in_pillow(encode_photo(photo, SaveOptions(name))[0])
        assert largest_error(ImageOps.exif_transpose(image), photo.pixels) <= 8


def test_an_undefined_orientation_turns_nothing(format_name, read):
    for orientation in (0, 9):
        photo = read(saved(scene(), "JPEG", exif=camera_exif(orientation)))
        assert largest_error(read(encode_photo(photo, SaveOptions(format_name))[0]).pixels, scene()) <= 12


def test_what_cannot_be_written():
    with pytest.raises(PhotoError, match=r"^wide.png: 16384x1 pixels is too large for WEBP"):
        encode_photo(Photo(np.zeros((1, 16_384, 3), np.uint8), "png", name="wide.png"), SaveOptions("webp"))
    with pytest.raises(PhotoError, match="unknown format 'gif'"):
        SaveOptions("gif")
    with pytest.raises(PhotoError, match="from 1 to 100"):
        SaveOptions(quality=0)


def test_threads_agree_with_one_thread(format_name, path):
    path.write_bytes(encode_photo(Photo(scene(), format_name), KEEP)[0])

    def copy(_):
        return encode_photo(read_photo(path), KEEP)

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(copy, range(3))) == {copy(None)}
