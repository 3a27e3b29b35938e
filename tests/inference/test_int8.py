import numpy as np
import pytest
import torch

from dehaze_cli import Dehazer
from dehaze_cli.evaluation.psnr import psnr
from dehaze_cli.inference.device import has_int8
from dehaze_cli.inference.int8 import quantised
from dehaze_cli.networks.registry import MODELS


@pytest.fixture(scope="module", params=["cae", "msbdn"])
def tuned(request):
    dehazer = Dehazer(request.param, device="cpu")
    if "OpenVINO" not in dehazer.engine.name or not has_int8():
        pytest.skip("this machine has no 8-bit engine")
    return dehazer


def test_bundled_models_use_eight_bits_unless_told_otherwise(tuned, monkeypatch):
    assert tuned.engine.precision.endswith("+int8")
    with monkeypatch.context() as only_from_the_cache:
        only_from_the_cache.delattr("dehaze_cli.inference.openvino_engine._convert")
        assert Dehazer(tuned.model, device="cpu").engine.precision == tuned.engine.precision
    assert Dehazer(tuned.model, device="cpu", precision="float32").engine.precision == "float32"


def test_eight_bits_leave_a_photo_and_a_sky_as_they_were(tuned, hazy_photo):
    exact = Dehazer(tuned.model, device="cpu", engine="eager")
    sky = np.linspace((150, 170, 215), (215, 220, 228), 160)[:, None].repeat(160, 1).round().astype(np.uint8)
    assert psnr(tuned(hazy_photo()) / 255, exact(hazy_photo()) / 255) > 45
    # bfloat16 alone moves a sky by a few levels.
    unrounded = Dehazer(tuned.model, device="cpu", precision=tuned.engine.precision.removesuffix("+int8"))
    for reference, levels in ((unrounded, 2), (exact, 4.5)):
        assert np.percentile(np.abs(tuned(sky) - reference(sky).astype(int)), 99) <= levels


def amplified(part, factor):
    torch.manual_seed(0)
    network = MODELS["msbdn"].build({"levels": 2, "blocks": 1}).eval()
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight *= factor if part in name and weight.ndim == 4 else 1
    return network


def rounded_layers(network):
    return {name for name, layer in quantised(network).named_modules() if hasattr(layer, "weight_step")}


def test_layers_that_rounding_would_harm_are_left_out():
    every = rounded_layers(amplified("", 1))
    fewer = rounded_layers(amplified("decoder.0.fusion", 10))
    assert fewer == {name for name in every if "fusion" not in name} != every
    assert quantised(amplified("conv", 100)) is None
