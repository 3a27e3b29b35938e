import json
import os
import shutil
import socket
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
import torch

from dehaze_cli.checkpoints.loading import load_model
from dehaze_cli.datasets.discovery import Sample, find_subsets
from dehaze_cli.training.batches import Batches, Sampling
from dehaze_cli.training.launch import launch
from dehaze_cli.training.optimisers import Muon, learning_rate
from dehaze_cli.training.perceptual import PerceptualLoss
from dehaze_cli.training.plan import Request
from dehaze_cli.training.recipes import choose_recipe
from dehaze_cli.training.run_folder import RunFolder
from dehaze_cli.training.split import Item, items_of, split_by_scene

CPU = torch.device("cpu")
TINY = {"levels": "2", "blocks": "1", "crop": "32", "batch": "2", "epochs": "4"}


def sets(**settings):
    return [f"--set={name}={value}" for name, value in settings.items()]


def log(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", ["guided", "cae", "msbdn"])
def test_fine_tuning_learns_new_haze(run, pairs, tmp_path, name, device):
    folder, quick = tmp_path / "run", sets(epochs=10, batch=2, learning_rate=0.002)
    quick += sets(crop=32) if name != "guided" else []
    output = run("train", pairs, "-m", name, "-o", folder, "--device", device, *quick).stdout
    scores = [entry["psnr"] for entry in log(folder)]
    assert max(scores) > scores[0] + 1
    assert f"{scores[0]:.2f} dB before, {max(scores):.2f} dB after" in output
    stages = load_model(weights=folder / "best.safetensors").training
    assert (stages[:-1], stages[-1]["psnr"]) == (load_model(name).training, max(scores))
    assert load_model(weights=folder / "last.safetensors").training[-1]["psnr"] == scores[-1]
    assert str(tmp_path) not in json.dumps(stages)
    assert {"curves.png", "samples.jpg", "README.md"} <= {path.name for path in folder.iterdir()}


def test_clear_photos_are_enough_and_time_ends_the_run(run, pairs, tmp_path):
    run("train", pairs / "gt", "-o", tmp_path / "run", "--minutes", 0.01, *sets(batch=2))
    assert log(tmp_path / "run")[-1]["seconds"] >= 0.6
    assert RunFolder(tmp_path / "run").load().progress.finished


def test_a_resumed_run_ends_with_the_same_weights(pairs, tmp_path):
    def train(folder, stop_at=None):
        request = Request((str(pairs), str(pairs / "gt")), "msbdn", from_scratch=True, settings=TINY)
        with launch(request, folder, True, CPU) as (trainer, *_):
            steps = [update.step for update in islice(trainer.run(), stop_at)]
        return steps, trainer.state.model.digest()

    steps, whole = train(tmp_path / "whole")
    train(tmp_path / "broken", stop_at=8)
    later_steps, resumed = train(tmp_path / "broken")
    assert 1 < later_steps[0] <= 8 < later_steps[-1] == steps[-1]
    assert resumed == whole


def test_a_run_inside_its_data_keeps_its_validation_when_photos_are_removed(pairs, refused):
    request = Request((str(pairs),), "msbdn", from_scratch=True, settings=TINY)
    with launch(request, pairs / "run", False, CPU) as (trainer, *_):
        list(islice(trainer.run(), 10))
    (held_out,) = trainer.progress.held_out
    for item in trainer.items[1:]:
        item.sample.hazy.unlink()
    with launch(request, pairs / "run", True, CPU) as (resumed, *_):
        assert len(list(islice(resumed.run(), 5))) == 1
        assert resumed.items == trainer.items[:1]
        assert (resumed.pairs[0].hazy == trainer.pairs[0].hazy).all()
    Path(held_out).unlink()
    assert held_out in refused("train", "-o", pairs / "run", "--resume")


def test_a_test_half_is_known_at_any_depth_and_in_any_case(pairs, tmp_path):
    for half in ("Train/indoor", "Test/indoor"):
        shutil.copytree(pairs, tmp_path / "set" / half)
    assert [subset.unfit for subset in find_subsets(tmp_path / "set")] == ["a test set", None]
    assert [subset.unfit for subset in find_subsets(tmp_path / "set/Test")] == [None]


def test_real_haze_is_never_taken_for_a_clear_photo(pairs, tmp_path, save, refused):
    shutil.copytree(pairs, tmp_path / "HSTS/synthetic")
    save(tmp_path / "HSTS/real-world/x.png")
    with launch(Request((str(pairs),), val=str(tmp_path / "HSTS")), tmp_path / "run", False, CPU) as started:
        assert [pair.kind for pair in started[0].pairs] == ["pairs"] * 6
    assert "no clear photos" in refused("synth", tmp_path / "HSTS", "-o", tmp_path / "out")


def test_test_halves_and_real_haze_are_not_trained_on(pairs, tmp_path, save):
    for half in ("train", "test"):
        shutil.copytree(pairs, tmp_path / "set" / half)
    save(tmp_path / "set/real-world/x.png")
    with launch(Request((str(tmp_path / "set"),)), tmp_path / "run", False, CPU) as (_, used, left_out):
        assert [subset.folder.name for subset in used + left_out] == ["train", "real-world", "test"]
        assert len(used) == 1
    both = Request((str(tmp_path / "set"),), hazy=str(pairs / "hazy"), clear=str(pairs / "gt"))
    with launch(both, tmp_path / "other", False, CPU) as (_, used, _):
        assert [subset.folder.name for subset in used] == ["train", "pairs"]


def test_a_diverging_run_stops_and_keeps_its_best_weights(run, pairs, tmp_path):
    wild = sets(epochs=20, batch=2, crop=32, learning_rate=1e30)
    assert "finite" in run("train", pairs, "-m", "msbdn", "-o", tmp_path / "run", *wild, status=1).stderr
    assert load_model(weights=tmp_path / "run/best.safetensors").digest() == load_model("msbdn").digest()


def test_a_run_is_never_clobbered_or_resumed_as_something_else(run, refused, pairs, tmp_path):
    folder = tmp_path / "run"
    command = ["train", pairs, "-m", "msbdn", "--from-scratch", "-o", folder, *sets(**TINY)]
    run(*command)
    best = (folder / "best.safetensors").read_bytes()
    assert "--resume" in refused(*command)
    assert "not empty" in refused("train", pairs, "-o", pairs)
    assert "model msbdn, not cae" in refused("train", "-m", "cae", "-o", folder, "--resume")
    with RunFolder(folder).locked():
        assert "Another process" in refused(*command, "--resume")
    run("train", "-o", folder, "--resume")
    (folder / "state.pt").write_bytes(b"PK")
    assert "damaged" in refused(*command, "--resume")
    assert (folder / "best.safetensors").read_bytes() == best


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "speed=9"], "no such setting"),
        (["--set", "crop=64"], "no such setting"),
        (["--set", "batch=many"], "expected a value like"),
        (["--set", "batch=0"], "must be positive"),
        (["--set", "batch=5000"], "at most 4096"),
        (["--set", "weight_decay=inf"], "expected a value like"),
        (["--set", "view=128"], "needs --from-scratch"),
        (["--from-scratch", "--set", "view=100"], "multiple of"),
        (["--recipe", "paper"], "has no paper"),
        (["--haze", "nowhere=none"], "no folder"),
        (["--val", "nowhere"], "no such folder"),
    ],
)
def test_bad_settings_get_one_line_and_leave_no_run(refused, pairs, tmp_path, arguments, message):
    assert message in refused("train", pairs, "-o", tmp_path / "run", *arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("scenes", [2, 30, 1000])
def test_no_scene_straddles_the_split(scenes):
    items = [
        Item(Sample(Path(f"{n}.png"), Path(f"{n}_{v}.png")), None) for n in range(scenes) for v in (1, 2)
    ]
    training, held_out = ({item.sample.clear for item in part} for part in split_by_scene(items))
    assert held_out and training and not held_out & training
    assert len(held_out | training) == scenes


def test_versions_with_their_own_targets_stay_together():
    names = [f"{n}_{version}.jpg" for n in range(12) for version in ("0.8_0.2", "1_0.08", "v3")]
    training, held_out = split_by_scene([Item(Sample(Path(name)), "none") for name in names])
    scenes = [{item.sample.clear.name.split("_")[0] for item in part} for part in (training, held_out)]
    assert (len(scenes[0]), len(scenes[1])) == (10, 2)


def test_many_versions_do_not_make_a_small_set_large():
    items = [Item(Sample(Path(f"{n}_v{version}.png")), "none") for n in range(18) for version in range(30)]
    assert len(split_by_scene(items)[1]) == 3 * 30


def test_the_msbdn_papers_schedule():
    recipe = choose_recipe("paper", "MSBDN", from_scratch=True)
    rates = [learning_rate(recipe, 0, epoch / recipe.epochs) for epoch in (0, 9, 11, 25)]
    assert rates == pytest.approx([1e-4, 1e-4, 0.75e-4, 0.5625e-4])


def test_the_cae_papers_recipe_trains(run, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(PerceptualLoss, "pretrained", PerceptualLoss)
    run("train", pairs, "-m", "cae", "--recipe", "paper", "-o", tmp_path / "run", *sets(epochs=1))
    assert log(tmp_path / "run")[-1]["step"] == 5
    assert list(PerceptualLoss().state_dict())[-1] == "features.10.bias"  # conv3_1 in VGG-16


def test_muon_moves_each_weight_by_an_even_step_whatever_shares_its_batch():
    torch.manual_seed(0)
    shapes = [(16, 40), (60, 16), (16, 5, 3, 3), (8, 3, 1, 1)]
    gradients = [torch.randn(shape) * 10.0**index for index, shape in enumerate(shapes)]
    gradients[0] *= torch.logspace(0, 1.5, 16)[:, None]

    def moved(gradients):
        weights = [torch.zeros(gradient.movedim(1, -1).shape).movedim(-1, 1) for gradient in gradients]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        Muon(weights, 1.0, 0, torch.float32).step()
        return weights

    for weight, gradient in zip(moved(gradients), gradients, strict=True):
        values = torch.linalg.svdvals(weight.flatten(1)) / (0.2 * max(weight.flatten(1).shape) ** 0.5)
        assert values.min() > 0.6 and values.max() < 1.25
        assert (weight * gradient).sum() < 0
        torch.testing.assert_close(weight, *moved([gradient]), atol=1e-4, rtol=0)


@pytest.mark.posix
def test_two_ranks_share_the_work(pairs, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    train = ["train", pairs, "-m", "msbdn", "--from-scratch", "-o", tmp_path / "run", "--device", "cpu"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "dehaze_cli", *train, *sets(**TINY)]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    output = subprocess.run(
        command, check=True, capture_output=True, text=True, timeout=240, env=loopback
    ).stdout
    assert output.count("dB after") == 1
    assert [log(tmp_path / "run")[-1][key] for key in ("step", "samples")] == [5, 20]


def test_resuming_compares_what_was_typed_with_what_the_run_uses(pairs, tmp_path, refused):
    request, folder = Request((str(pairs),), seed=3), tmp_path / "run"
    with launch(request, folder, False, CPU) as (trainer, *_):
        next(trainer.run())
    with launch(Request((), minutes=10, recipe="default"), folder, True, CPU) as (resumed, *_):
        assert resumed.sampling.seed == 3
    assert "seed 3, not 0" in refused("train", "-o", folder, "--resume", "--seed", 0)


def test_minutes_must_be_a_number(run, pairs, tmp_path):
    assert "a number" in run("train", pairs, "-o", tmp_path / "run", "--minutes", "nan", status=2).stderr


@pytest.mark.parametrize("images_that_fit", [0, 2, 6])
def test_reading_ahead_keeps_to_its_memory_and_changes_no_batch(pairs, images_that_fit):
    items, recipe = items_of(2 * find_subsets(pairs / "gt"), ()), choose_recipe("default", "CAE", True)
    filled, plain = (Batches(items, recipe, Sampling(0), n * 4 * 64 * 48) for n in (images_that_fit, 0))
    filled.fill_cache()
    assert len(filled._cache) == images_that_fit
    assert all(map(torch.equal, filled[1], plain[1]))
