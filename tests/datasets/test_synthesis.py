import io

import numpy as np
import pytest
import torch
from PIL import Image

from dehaze_cli.datasets.artefacts import jpeg
from dehaze_cli.datasets.hazes import HAZES, PROTOCOLS, haze_for
from dehaze_cli.datasets.synthesis import Scene, synthesise, vary_pair
from dehaze_cli.evaluation.psnr import psnr


def hazed(protocol, seed=0, artefacts=False):
    torch.manual_seed(0)
    depth = torch.linspace(1, 0.1, 20)[:, None].expand(200, 1, 20, 18)
    scene = Scene(torch.rand(200, 3, 20, 18), depth, torch.zeros_like(depth))
    return scene, synthesise(scene, protocol, torch.Generator().manual_seed(seed), artefacts)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_haze_is_seeded_and_in_range(protocol):
    first, again = (hazed(protocol, artefacts=True)[1] for _ in range(2))
    assert torch.equal(first.hazy, again.hazy)
    assert all(part.min() >= 0 and part.max() <= 1 for part in first)


def test_reside_indoor_follows_its_protocol():
    scene, (hazy, target, t, airlight) = hazed("reside-indoor")
    beta = -t.log() / scene.depth
    assert torch.equal(target, scene.clear)
    assert (hazy - (target * t + airlight * (1 - t))).abs().max() <= 0.501 / 255
    assert (float(beta.min()), float(beta.max())) == pytest.approx((0.6, 1.8), abs=0.03)
    assert (float(airlight.min()), float(airlight.max())) == pytest.approx((0.7, 1), abs=0.01)


def test_realistic_haze_often_spares_the_foreground_and_is_tinted():
    _, result = hazed("realistic")
    assert 0.5 < (result.transmission[..., -1, :] > 0.99).float().mean() < 0.8
    assert (result.airlight[:, 2] - result.airlight[:, 0]).std() > 0.05


def test_simulated_jpeg_loses_about_as_much_as_real_jpeg(hazy_photo):
    pixels, file = hazy_photo(200, 150), io.BytesIO()
    Image.fromarray(pixels).save(file, "jpeg", quality=75)
    image = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    ours = psnr(jpeg(image, torch.full((1, 1, 1, 1), 75.0)).numpy(), image.numpy())
    assert ours == pytest.approx(psnr(np.array(Image.open(file)) / 255, pixels / 255), abs=1)


def test_hazes_are_chosen_by_folder():
    assert all(sum(shares.values()) == pytest.approx(1) for shares in HAZES.values())
    assert (haze_for("indoor"), haze_for("holiday")) == ("indoor", "outdoor")
    assert [haze_for(name, ("none", "a=realistic")) for name in "ab"] == ["realistic", "none"]


def test_synth_writes_pairs_that_eval_reads(run, refused, save, tmp_path):
    clear = save(tmp_path / "photos/a.png")
    save(tmp_path / "photos/more/a.png")
    run("synth", tmp_path / "photos", "-o", tmp_path / "set", "--haze", "reside-indoor", "--versions", 2)
    assert np.array_equal(Image.open(tmp_path / "set/clear/a-0_v2.png"), clear)
    assert "4 pairs" in run("eval", tmp_path / "set", "-m", "dcp").stdout
    assert "not empty" in refused("synth", tmp_path / "photos", "-o", tmp_path / "set")


def test_synth_names_a_damaged_photo_once_and_goes_on(refused, save, tmp_path):
    save(tmp_path / "photos/b.png")
    (tmp_path / "photos/a.png").write_text("junk")
    assert "no folder" in refused("synth", tmp_path / "photos", "-o", tmp_path / "set", "--haze", "x=none")
    assert "a.png" in refused("synth", tmp_path / "photos", "-o", tmp_path / "set", "--versions", 2)
    assert sorted(path.name for path in (tmp_path / "set/hazy").iterdir()) == ["b_v1.png", "b_v2.png"]


def test_a_varied_pair_still_obeys_the_scattering_model():
    clear = 0.7 * torch.rand(8, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    hazy, target = vary_pair(0.5 * clear + 0.35, clear, torch.Generator().manual_seed(0))
    t = hazy.std((2, 3), keepdim=True) / target.std((2, 3), keepdim=True)
    assert (hazy - t * target).std((2, 3)).max() < 1e-5
    assert 0.42 < t.min() < t.max() - 0.05 < 0.58
