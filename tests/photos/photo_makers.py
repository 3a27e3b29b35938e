"""Test files, made from the standards' own numbers and without the code under test."""

import io
import struct
import zlib

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

quick = settings(
    max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

# Columns are the D50 XYZ of red, green and blue, as in the published profiles.
SRGB = [[0.43607, 0.38515, 0.14307], [0.22249, 0.71687, 0.06061], [0.01392, 0.09708, 0.71410]]
DISPLAY_P3 = [[0.51512, 0.29198, 0.15710], [0.24120, 0.69225, 0.06657], [-0.00105, 0.04189, 0.78407]]
ADOBE_RGB = [[0.60974, 0.20528, 0.14919], [0.31111, 0.62567, 0.06322], [0.01947, 0.06087, 0.74457]]
PROPHOTO = [[0.79767, 0.13519, 0.03134], [0.28804, 0.71187, 0.00009], [0.0, 0.0, 0.82491]]

MAKER_NOTE = b"MAKER\0 offsets that only the camera understands"
THUMBNAIL = b"\xff\xd8 a hazy thumbnail \xff\xd9"
XMP = b'<x:xmpmeta><rdf:Description dc:creator="Ann" tiff:Orientation="%d"/></x:xmpmeta>'


def scene(channels=3, dtype=np.uint8, size=(24, 16)):
    """Smooth ramps that differ in each channel and under every turn and mirror."""
    y, x = np.meshgrid(np.linspace(0, 1, size[1]), np.linspace(0, 1, size[0]), indexing="ij")
    base = 0.15 + 0.45 * x + 0.25 * y
    planes = [base, base + 0.1 * y, base - 0.1 * x][: 1 if channels < 3 else 3]
    planes += [0.2 + 0.8 * x * y] if channels % 2 == 0 else []
    return np.rint(np.dstack(planes) * np.iinfo(dtype).max).astype(dtype)


def saved(image, format_name, **options):
    output = io.BytesIO()
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    image.save(output, format_name, **options)
    return output.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def largest_error(a, b):
    """In 8-bit steps, whatever the depth of each."""
    a, b = np.asarray(a), np.asarray(b)
    assert a.shape == b.shape
    return np.abs(a / np.iinfo(a.dtype).max - b / np.iinfo(b.dtype).max).max() * 255


def camera_exif(orientation=1, order="<", interop=b"R98\0"):
    """A block laid out as cameras do, with a gap before the MakerNote that any rebuilding would close."""

    def directory(entries, link=0):
        rows = [struct.pack(f"{order}HHI4s", tag, kind, count, value) for tag, kind, count, value in entries]
        return struct.pack(f"{order}H", len(rows)) + b"".join(rows) + long(link)

    def long(value):
        return struct.pack(f"{order}I", value)

    parts = {
        0: (b"II*\0" if order == "<" else b"MM\0*") + long(8),
        8: directory(
            [
                (271, 2, 4, b"Cam\0"),
                (274, 3, 1, struct.pack(f"{order}H", orientation)),
                (34665, 4, 1, long(80)),
                (34853, 4, 1, long(170)),
            ],
            link=400,
        ),
        80: directory(
            [
                (37500, 7, len(MAKER_NOTE), long(300)),
                (40962, 4, 1, long(24)),
                (40963, 4, 1, long(16)),
                (40965, 4, 1, long(140)),
            ]
        ),
        140: directory([(1, 2, 4, interop)]),
        170: directory([(1, 2, 2, b"N\0")]),
        300: MAKER_NOTE,
        400: directory([(513, 4, 1, long(440)), (514, 4, 1, long(len(THUMBNAIL)))]),
        440: THUMBNAIL,
    }
    block = b""
    for offset, part in parts.items():
        block = block.ljust(offset, b"\0") + part
    return b"Exif\0\0" + block


def _fixed(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def parametric(kind, *values):
    return b"para\0\0\0\0" + struct.pack(">H2x", kind) + _fixed(*values)


def sampled(*values):
    return b"curv\0\0\0\0" + struct.pack(f">I{len(values)}H", len(values), *values)


SRGB_CURVE = parametric(3, 2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)


def profile(tags, model=b"RGB ", connection=b"XYZ "):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + _fixed(0.9642, 1, 0.8249), **tags}
    start = 132 + 12 * len(tags)
    table = body = b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    header = struct.pack(
        ">I4xI4s4s4s12x4s", start + len(body), 0x02400000, b"mntr", model, connection, b"acsp"
    )
    header = header.ljust(68, b"\0") + _fixed(0.9642, 1, 0.8249)
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def matrix_profile(matrix, *curves):
    tags = {}
    for letter, column, curve in zip((b"r", b"g", b"b"), np.transpose(matrix), curves * 3, strict=False):
        tags[letter + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed(*column)
        tags[letter + b"TRC"] = curve
    return profile(tags)


def lut_profile(model, inputs):
    """Only a look-up table: every colour is a neutral whose L* is 100 times its first channel."""
    head = b"mft1\0\0\0\0" + bytes([inputs, 3, 2, 0]) + _fixed(*np.eye(3).ravel())
    corners = 2 ** (inputs - 1)
    grid = bytes([0, 128, 128] * corners + [255, 128, 128] * corners)
    return profile(
        {b"A2B0": head + bytes(range(256)) * inputs + grid + bytes(range(256)) * 3}, model, b"Lab "
    )


P3_PROFILE = matrix_profile(DISPLAY_P3, SRGB_CURVE)
GREY_PROFILE = profile({b"kTRC": sampled(461)}, b"GRAY")


def displayed(pixels, icc_profile):
    """8-bit sRGB according to Pillow's Little CMS."""
    image = Image.fromarray(pixels[..., 0] if icc_profile[16:20] == b"GRAY" else pixels)
    source, target = io.BytesIO(icc_profile), ImageCms.createProfile("sRGB")
    options = {"renderingIntent": 1, "outputMode": "RGB", "flags": ImageCms.Flags.NOOPTIMIZE}
    return np.asarray(ImageCms.profileToProfile(image, source, target, **options))


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png_with(kind, content, *, after_pixels=False):
    data = saved(scene(), "PNG")
    at = -12 if after_pixels else 33
    return data[:at] + png_chunk(kind, content) + data[at:]


@st.composite
def damaged(draw, data):
    """The data with a few bytes changed, and perhaps cut short."""
    changed = bytearray(data)
    for _ in range(draw(st.integers(1, 6))):
        changed[draw(st.integers(0, len(data) - 1))] = draw(st.sampled_from([0, 1, 4, 9, 127, 255]))
    return bytes(changed[: draw(st.none() | st.integers(0, len(data)))])
