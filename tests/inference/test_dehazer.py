import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dehaze_cli import DehazeError, Dehazer
from dehaze_cli.evaluation.psnr import psnr

NAMES = ["guided", "cae", "msbdn", "dcp"]


@pytest.fixture(scope="module", params=NAMES)
def dehazer(request):
    return Dehazer(request.param, device="cpu")


def agreement(first, second):
    return psnr(first / 255, second / 255)


def test_haze_is_lifted(dehazer, hazy_photo):
    hazy = hazy_photo(320, 240)
    result = dehazer(hazy)
    assert result.std() > 1.3 * hazy.std()
    assert np.percentile(result.min(2), 5) < 0.6 * np.percentile(hazy.min(2), 5)


@given(height=st.integers(1, 70), width=st.integers(1, 70))
def test_any_size_works(dehazer, hazy_photo, height, width):
    assert dehazer(hazy_photo(width, height)).shape == (height, width, 3)


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), (">u2", 65535), ("f2", 1), ("f4", 1), ("f8", 1)])
def test_each_array_type_gets_the_same_result_in_its_own_type(dehazer, hazy_photo, dtype, white):
    hazy = hazy_photo()
    given_array = (hazy / 255 * white).astype(dtype)
    kept = given_array.copy()
    result = dehazer(given_array)
    assert result.dtype == np.dtype(dtype)
    assert psnr(result / np.float64(white), dehazer(hazy) / 255) > 40
    assert np.array_equal(given_array, kept)


def test_sixteen_bits_keep_their_steps(dehazer, hazy_photo):
    result = dehazer(hazy_photo() * np.uint16(257))
    assert len(np.unique(result[result > 40000])) > 0.3 * np.sum(result > 40000) > 100


def test_views_of_arrays_work(dehazer, hazy_photo):
    flipped = hazy_photo()[::-1, ::2]
    assert np.array_equal(dehazer(flipped), dehazer(flipped.copy()))


def test_a_pil_image_keeps_its_mode_and_alpha(hazy_photo):
    image = Image.fromarray(hazy_photo())
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    result = Dehazer()(image)
    assert result.getchannel("A").tobytes() == image.getchannel("A").tobytes()
    assert np.array_equal(np.array(result)[..., :3], Dehazer()(hazy_photo()))
    assert Dehazer()(image.convert("L")).mode == "L"


def test_the_tuned_engine_agrees_with_eager(dehazer, hazy_photo):
    if dehazer.model.name == "dcp":
        pytest.skip("a prior has only the eager engine")
    eager = Dehazer(dehazer.model, device="cpu", engine="eager")
    assert agreement(dehazer(hazy_photo()), eager(hazy_photo())) > 42


def test_eager_is_the_network_as_written(dehazer, hazy_photo):
    hazy, network = hazy_photo(400, 336).astype(np.float32) / 255, dehazer.model.network
    with torch.no_grad():
        expected = network(torch.from_numpy(hazy).permute(2, 0, 1)[None])[0].clamp(0, 1).permute(1, 2, 0)
    assert np.abs(Dehazer(dehazer.model, device="cpu", engine="eager")(hazy) - expected.numpy()).max() < 1e-3


def test_strength_scales_the_change(dehazer, hazy_photo):
    hazy = hazy_photo()
    results = [Dehazer(dehazer.model, engine="torch", strength=s)(hazy) for s in (0, 0.5, 1, 1.5)]
    changes = [np.abs(result - hazy.astype(int)).mean() for result in results]
    assert changes[0] == 0 < changes[1] < changes[2] < changes[3]


@pytest.mark.parametrize(("name", "floor"), [("guided", 32), ("cae", 28), ("msbdn", 28)])
def test_the_look_does_not_depend_on_size(hazy_photo, name, floor):
    dehazer, large = Dehazer(name), Image.fromarray(hazy_photo(1240, 920))
    assert agreement(np.array(dehazer(large).reduce(2)), np.array(dehazer(large.reduce(2)))) > floor


def test_overflow_in_half_precision_is_redone_in_float32(hazy_photo):
    class Overflowing:
        precision = "float16"

        def __call__(self, batch):
            return batch * torch.inf

    dehazer = Dehazer("cae", device="cpu", engine="eager")
    expected, dehazer.engine = dehazer(hazy_photo()), Overflowing()
    assert np.array_equal(dehazer(hazy_photo()), expected)


def test_running_out_of_memory_retries_with_smaller_tiles(hazy_photo):
    class Cramped:
        precision = "float32"

        def __call__(self, batch):
            if batch[0, 0].numel() > 620 * 470:
                raise torch.OutOfMemoryError
            return batch

    dehazer, hazy = Dehazer("cae", device="cpu", engine="eager"), hazy_photo(760, 700)
    dehazer.engine = Cramped()
    result = dehazer.process(hazy)
    assert result.tiles > 1
    assert np.array_equal(result.pixels, hazy)


@pytest.mark.parametrize(
    "image",
    [
        "photo.jpg",
        np.zeros((4, 4), np.uint8),
        np.zeros((4, 4, 4), np.uint8),
        np.zeros((0, 4, 3), np.uint8),
        np.zeros((4, 4, 3), np.int64),
        np.full((4, 4, 3), 255.0),
        np.full((4, 4, 3), np.nan),
    ],
)
def test_other_inputs_are_refused(image):
    with pytest.raises(DehazeError):
        Dehazer("dcp")(image)


@pytest.mark.parametrize(
    "arguments",
    [{"model": "x"}, {"device": "tpu"}, {"device": "cuda:99"}, {"engine": "x"}, {"strength": 2}, {"tile": 8}],
)
def test_bad_settings_are_refused(arguments):
    with pytest.raises(DehazeError):
        Dehazer(**arguments)


@pytest.mark.cuda
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [(1, 1), (620, 460), (1700, 900)])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_cuda_agrees_with_the_cpu(hazy_photo, name, size, scale):
    hazy, white = hazy_photo(*size) * scale, 255 * int(scale)
    on_gpu, on_cpu = Dehazer(name, device="cuda")(hazy), Dehazer(name, device="cpu", engine="eager")(hazy)
    assert psnr(on_gpu / white, on_cpu / white) > 42


@pytest.mark.parametrize("size", [(9, 1), (1, 9), (1, 1)])
def test_a_flipped_single_row_or_column_works(hazy_photo, size):
    flipped, dehaze = hazy_photo(*size)[::-1, ::-1], Dehazer("dcp")
    assert np.array_equal(dehaze(flipped), dehaze(flipped.copy()))
