from pathlib import Path

import numpy as np
import pytest
import torch

from dehaze_cli.checkpoints.state_dicts import model_from_tensors
from dehaze_cli.networks.exposure import restore_exposure
from dehaze_cli.networks.msbdn import DECODERS, FUSIONS, PReLU
from dehaze_cli.networks.registry import MODELS
from dehaze_cli.networks.scattering import Haze, remove_haze


def parameters(name, **settings):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in MODELS[name].build(settings).parameters())


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("cae", {}, 549_297),
        ("msbdn", {}, 4_521_077),
        ("msbdn", {"fusion": "none"}, 3_143_453),
        ("msbdn-large", {}, 31_353_061),
        ("msbdn-large", {"fusion": "none"}, 24_386_221),
        ("msbdn-large", {"blocks": 8}, 19_551_451),
        ("msbdn-large", {"fusion": "simultaneous"}, 31_353_061),
    ],
)
def test_parameter_counts(name, settings, expected):
    assert parameters(name, **settings) == expected


def test_pffnet_has_the_size_in_the_papers_tables():
    assert round(parameters("msbdn-large", decoder="none", fusion="none") / 1e6) == 22
    assert round(parameters("msbdn-large", decoder="none") / 1e6) == 29


def test_msbdn_large_matches_the_authors_code(authors_tensors):
    model = model_from_tensors(authors_tensors, Path("authors"))
    image = torch.from_numpy(np.random.RandomState(0).rand(1, 3, 48, 64)).float()
    with torch.no_grad():
        output = model.network(image).numpy()
    assert model.name == "msbdn-large"
    assert np.abs(output - np.load(Path(__file__).parent / "data" / "expected_output.npy")).max() < 1e-4


def test_every_msbdn_variant_computes_something_of_its_own():
    image, outputs = torch.rand(1, 3, 16, 24), []
    for settings in [{"decoder": kind} for kind in DECODERS] + [{"fusion": kind} for kind in FUSIONS[1:]]:
        torch.manual_seed(0)
        outputs.append(MODELS["msbdn"].build({"levels": 3, "blocks": 1, **settings})(image))
    assert all(output.shape == image.shape for output in outputs)
    assert len({float(output.detach().double().sum()) for output in outputs}) == len(outputs)


def test_prelu_is_the_same_function_in_training():
    x, layer = torch.randn(100), PReLU()
    torch.testing.assert_close(layer.train()(x), layer.eval()(x))


def test_cae_has_the_output_sizes_of_table_one():
    network, shapes = MODELS["cae"].build(), []
    for layer in (network.stem, *network.encoder, *network.decoder, network.head):
        layer.register_forward_hook(lambda _, __, output: shapes.append((output.shape[2], output.shape[1])))
    network.to("meta")(torch.empty(1, 3, 512, 512, device="meta"))
    encoder = [(256, 16), (256, 34), (256, 32), (256, 56), (128, 48), (128, 78), (128, 48)]
    assert shapes == [*encoder, (128, 48), (128, 78), (256, 32), (256, 56), (256, 16), (256, 34), (512, 3)]


@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_remove_haze_inverts_the_scattering_model(strength):
    clear, t, airlight = torch.rand(1, 3, 8, 8), 0.2 + 0.8 * torch.rand(1, 1, 8, 8), torch.rand(1, 3, 1, 1)
    maps = torch.cat([0 * t, t, torch.zeros(1, 6, 8, 8)], 1)
    restored = remove_haze(clear * t + airlight * (1 - t), maps, airlight, strength)
    left = t ** (1 - strength)
    torch.testing.assert_close(restored, clear * left + airlight * (1 - left), atol=1e-5, rtol=0)


def test_dark_channel_prior_finds_the_haze_where_its_prior_holds():
    torch.manual_seed(0)
    clear = torch.rand(1, 3, 400, 200)
    clear[..., ::4, ::4] = 0
    hazy = 0.5 * clear + 0.5 * 0.9
    hazy[..., :30, :] = 0.9  # sky
    maps, airlight = MODELS["dcp"].build().estimate(hazy)
    t = maps[:, 0] * hazy.mean(1) + maps[:, 1]
    torch.testing.assert_close(airlight.flatten(), torch.full((3,), 0.9))
    assert (t[:, 200:] - (1 - 0.95 * 0.5)).abs().max() < 0.01


@pytest.mark.parametrize(
    ("t", "contrast", "brightened"), [(0.3, 0.3, True), (0.9, 0.4, False), (1, 0.05, False)]
)
def test_exposure_is_restored_only_after_dense_haze(t, contrast, brightened):
    scene = (0.2 + contrast * torch.linspace(0, 1, 256)).expand(1, 3, 256, 256)
    maps, airlight = torch.zeros(1, 8, 64, 64), torch.full((1, 3, 1, 1), 0.85)
    maps[:, 1] = t
    haze = restore_exposure(Haze(maps, airlight), torch.lerp(airlight, scene, t))
    gain = haze.maps[:, 2:5].mean().exp()
    assert gain == pytest.approx(0.7 / (0.2 + 0.95 * contrast) if brightened else 1, abs=0.03)
