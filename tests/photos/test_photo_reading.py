import io
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from photo_makers import XMP, camera_exif, largest_error, opened, png_chunk, png_with, saved, scene
from PIL import Image, ImageOps

from dehaze_cli.errors import PhotoError
from dehaze_cli.formats import FORMATS, PHOTO_SUFFIXES, UNSUPPORTED_SUFFIXES, format_for_suffix
from dehaze_cli.photos import (
    Photo,
    SaveOptions,
    boxes,
    encode_photo,
    looks_like_photo,
    photo_size,
    read_photo,
)


def tiff(data, **options):
    output = io.BytesIO()
    tifffile.imwrite(output, data, **options)
    return output.getvalue()


def test_suffixes():
    assert all(format_for_suffix(suffix.upper()) == name for name, suffix in FORMATS.items())
    assert format_for_suffix(".txt") is None
    assert not PHOTO_SUFFIXES & (UNSUPPORTED_SUFFIXES)


@pytest.mark.parametrize("name", ["jpeg", "png", "tiff", "webp", "avif", "bmp"])
def test_content_decides_the_format(name, read, path):
    data = saved(scene(), name)
    photo = read(data)
    assert (photo.format, photo.colour, photo.alpha, photo.notes) == (name, None, None, ())
    assert largest_error(photo.pixels, opened(data)) <= 2
    assert looks_like_photo(path)
    assert photo_size(path) == (24, 16)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["jpeg", "png", "tiff", "webp", "avif"])
def test_pixels_arrive_upright(name, orientation, read, path):
    data = saved(scene(), name, exif=camera_exif(orientation))
    expected = ImageOps.exif_transpose(opened(data))
    pixels = read(data).pixels
    assert largest_error(pixels, expected) <= 2
    assert pixels.flags.c_contiguous
    assert photo_size(path) == expected.size


def test_orientation_in_unusual_places(read):
    block = camera_exif(6)
    as_text = b"Raw profile type exif\0\nexif\n%d\n%s\n" % (len(block), block.hex().encode())
    for data in (
        png_with(b"eXIf", block[6:], after_pixels=True),
        png_with(b"tEXt", as_text),
        saved(scene(), "WEBP", xmp=XMP % 6, lossless=True),
    ):
        assert np.array_equal(read(data).pixels, np.rot90(scene(), -1))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_is_exact(channels, read):
    samples = scene(channels, np.uint16)
    photo = read(imagecodecs.png_encode(samples))
    assert np.array_equal(photo.pixels, samples[..., :3] if channels > 2 else samples[..., [0, 0, 0]])
    assert photo.grey == (channels < 3)
    assert np.array_equal(photo.alpha, None if channels % 2 else samples[..., -1])


def test_10_bit_avif_has_full_range(read):
    samples = np.array([[[0, 512, 1023]]], np.uint16)
    photo = read(imagecodecs.avif_encode(samples, 100, bitspersample=10, numthreads=1))
    assert photo.pixels.tolist() == [[[0, 32800, 65535]]]


def test_palette_transparency_becomes_alpha(read):
    data = saved(Image.fromarray(scene()).quantize(8), "PNG", transparency=2)
    photo = read(data)
    assert np.array_equal(np.dstack([photo.pixels, photo.alpha]), opened(data).convert("RGBA"))


def test_tiff_layouts(read):
    rgb, grey = scene(3, np.uint16), scene(1)
    planar = tiff(np.moveaxis(rgb, 2, 0), photometric="rgb", planarconfig="separate", byteorder=">")
    assert np.array_equal(read(planar).pixels, rgb)
    assert np.array_equal(read(tiff(rgb, compression="lzw", tile=(16, 16), bigtiff=True)).pixels, rgb)
    assert np.array_equal(read(tiff(grey[..., 0], photometric="miniswhite")).pixels[..., :1], 255 - grey)
    for image in (Image.fromarray(scene()).quantize(8), Image.fromarray(scene()).convert("1")):
        assert largest_error(read(saved(image, "TIFF")).pixels, image.convert("RGB")) == 0
    premultiplied = np.array([[[10, 20, 51, 51], [0, 0, 0, 0]]], np.uint8)
    photo = read(tiff(premultiplied, photometric="rgb", extrasamples=["assocalpha"]))
    assert (photo.pixels.tolist(), photo.alpha.tolist()) == ([[[50, 100, 255], [0, 0, 0]]], [[51, 0]])


def test_a_tiff_thumbnail_is_not_a_page(read):
    output = io.BytesIO()
    with tifffile.TiffWriter(output) as writer:
        writer.write(scene())
        writer.write(scene()[::2, ::2], subfiletype=1)
    assert np.array_equal(read(output.getvalue()).pixels, scene())


@pytest.mark.parametrize("name", ["jpeg", "tiff"])
def test_cmyk_becomes_rgb(name, read):
    photo = read(saved(Image.new("CMYK", (8, 8), (255, 102, 0, 51)), name))
    assert np.abs(photo.pixels.astype(int) - (0, 122, 204)).max() <= 1
    assert photo.notes == ("CMYK was converted to RGB",)


@pytest.mark.parametrize("name", ["png", "webp", "avif", "tiff"])
def test_several_frames_are_refused(name, read):
    data = saved(scene(), name, save_all=True, append_images=[Image.fromarray(255 - scene())])
    with pytest.raises(PhotoError, match=r"(animation|multi-page TIFF) \(2 "):
        read(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"BMW service history, 2019 to 2024", "not an image"),
        (saved(scene(), "GIF"), "not an image in a supported format"),
        (tiff(np.zeros((4, 4), np.float32)), "floating-point"),
        (tiff(scene(), photometric="cielab"), "CIELAB"),
        (tiff(scene(), extratags=[(50706, 1, 4, b"\1\4\0\0", True)]), "RAW"),
        (png_with(b"cICP", bytes([9, 16, 0, 1])), r"HDR photos \(PQ\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, cause, read, path):
    with pytest.raises(PhotoError, match=cause) as caught:
        read(data)
    assert str(caught.value).startswith(f"{path}: ")


def test_what_is_not_a_file(tmp_path):
    for path, cause in ((tmp_path, "not a file"), (tmp_path / "missing.jpg", "can't be read")):
        assert not looks_like_photo(path)
        with pytest.raises(PhotoError, match=cause):
            read_photo(path)


def test_truncated_files_are_refused(format_name, read, path, capfd):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    data, _ = encode_photo(Photo(noise, format_name), SaveOptions())
    for length in (20, 100, len(data) // 2, len(data) - 30):
        with pytest.raises(PhotoError, match=r"truncated|damaged") as caught:
            read(data[:length])
        assert str(caught.value).startswith(f"{path}: ")
        assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def resized_header(name, width, height):
    data = saved(scene(), name, **({"xmp": XMP % 1} if name == "webp" else {}))
    if name == "png":
        return data[:8] + png_chunk(b"IHDR", struct.pack(">II", width, height) + data[24:29]) + data[33:]
    at, size = {
        "jpeg": (data.find(b"\xff\xc0") + 5, struct.pack(">HH", height, width)),
        "bmp": (18, struct.pack("<II", width, height)),
        "webp": (24, (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")),
        "avif": (data.find(b"ispe") + 8, struct.pack(">II", width, height)),
        "tiff": (18, struct.pack("<IHHII", width, 257, 4, 1, height)),
    }[name]
    return data[:at] + size + data[at + len(size) :]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["jpeg", "png", "tiff", "webp", "avif", "bmp"])
def test_the_limit_is_ours_and_is_read_from_the_header(name, read, path):
    path.write_bytes(resized_header(name, 25_000, 20_000))
    assert photo_size(path) == (25_000, 20_000)
    with pytest.raises(PhotoError, match="25000x20001 pixels is over the limit of 500 megapixels"):
        read(resized_header(name, 25_000, 20_001))


def test_heic_names_its_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.delitem(sys.modules, "dehaze_cli.photos.heic", raising=False)
    with pytest.raises(PhotoError, match=r'pip install "dehaze-cli\[heic\]"'):
        read(b"\0\0\0\x18ftypheic" + bytes(40))


def test_importing_loads_no_codec():
    heavy = "{'torch', 'tifffile', 'imagecodecs', 'pillow_heif'}"
    code = f"import sys, dehaze_cli.photos; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_avif_is_read_as_its_clean_aperture_shows_it(read, monkeypatch):
    data = saved(scene(size=(64, 48)), "AVIF")
    whole, properties = read(data).pixels, boxes.primary_properties(data)
    crop = (b"clap", struct.pack(">8i", 32, 1, 20, 1, -6, 1, 8, 2))
    monkeypatch.setattr(boxes, "primary_properties", lambda data: (*properties, crop))
    assert np.array_equal(read(data).pixels, whole[18:38, 10:42])


def test_lost_georeferencing_is_noted(read):
    file = io.BytesIO()
    tifffile.imwrite(file, scene(), extratags=[(34735, 3, 4, (1, 1, 0, 0), True)])
    assert "GeoTIFF" in read(file.getvalue()).notes[0]


def test_the_python_api_leaves_pillows_size_limit_alone():
    code = "from PIL import Image as I; import dehaze_cli as d; d.Dehazer('dcp')(I.new('RGB', (9, 9)))"
    subprocess.run([sys.executable, "-c", f"{code}; assert I.MAX_IMAGE_PIXELS"], check=True)


def test_lost_content_credentials_are_noted(read):
    (note,) = read(saved(scene(), "JPEG", extra=b"\xff\xeb\0\x0cJPjumdc2pa")).notes
    assert "C2PA" in note
