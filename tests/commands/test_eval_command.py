import csv
import json

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from dehaze_cli.commands import cli


def results(path):
    return {entry["model"]: entry for entry in json.loads(path.read_text())["results"]}


def test_eval_scores_exactly_what_dehaze_writes(run, pairs, tmp_path):
    for path in (pairs / "hazy/0_1.png", pairs / "gt/0.png"):
        Image.open(path).convert("L").save(path)
    out = tmp_path / "out"
    run("dehaze", pairs / "hazy", "-o", out)
    run("eval", pairs, "-m", "guided", "--outputs", out, "--json", tmp_path / "r.json")
    scores = results(tmp_path / "r.json")
    expected = [
        peak_signal_noise_ratio(
            *(np.array(Image.open(p)) for p in (pairs / f"gt/{n}.png", out / f"{n}_1.png"))
        )
        for n in range(6)
    ]
    assert scores["guided"]["psnr"] == pytest.approx(np.mean(expected), abs=1e-4)
    assert scores["guided"]["ssim"] == scores[str(out)]["ssim"] != scores["input"]["ssim"]


def test_sots_is_reported_by_half_with_its_border_cropped(run, save, tmp_path):
    root = tmp_path / "SOTS"
    clear = save(root / "indoor/gt/1400.png", size=(64, 48)) // 2
    save(root / "indoor/gt/1400.png", clear)
    save(root / "indoor/hazy/1400_3.png", clear[10:-10, 10:-10] + 51)
    save(root / "outdoor/gt/=1.png", clear)
    save(root / "outdoor/hazy/=1_0.8_0.2.png", clear + 5)
    files = "--json", tmp_path / "r.json", "--csv", tmp_path / "r.csv", "--report", tmp_path / "r.html"
    output = run("eval", root, "-m", "dcp", *files).stdout

    untouched = results(tmp_path / "r.json")["input"]
    indoor, outdoor = 20 * np.log10(255 / 51), 20 * np.log10(255 / 5)
    assert untouched["sets"]["indoor"]["psnr"] == pytest.approx(indoor, abs=1e-4)
    assert untouched["psnr"] == pytest.approx((indoor + outdoor) / 2, abs=1e-4)
    assert all(
        text in output for text in ("its paper's figure", "33.79", "24.56", "2 pairs; protocol default")
    )
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert rows[-1]["image"] == "'=1_0.8_0.2.png"
    page, ours = (tmp_path / "r.html").read_text(), results(tmp_path / "r.json")["dcp"]["images"]
    worst, best = sorted(ours, key=lambda image: image["psnr"])
    assert page.index(worst["image"]) < page.index(best["image"])


def test_photos_without_a_reference_are_reported(run, pairs, save):
    save(pairs / "real-world/x.jpg")
    assert "1 photo with no reference" in run("eval", pairs, "-m", "dcp").stderr


def test_different_sizes_are_named_not_resized(refused, pairs, save):
    save(pairs / "gt/3.png", size=(32, 24))
    assert "3_1.png is 64x48" in refused("eval", pairs, "-m", "dcp")


def test_equal_images_give_valid_json(run, pairs, tmp_path):
    run("eval", "--hazy", pairs / "gt", "--clear", pairs / "gt", "-m", "dcp", "--json", tmp_path / "r.json")
    assert results(tmp_path / "r.json")["input"]["psnr"] is None


def test_benchmark_compares_the_engines(run, pairs, tmp_path):
    case = "-m", "cae", "--device", "cpu", "--size", "64x48", "--runs", 2
    run("benchmark", pairs / "hazy", *case, "--json", tmp_path / "r.json")
    auto, eager = json.loads((tmp_path / "r.json").read_text())["results"]
    assert [auto[key] for key in ("model", "device", "size", "engine")] == ["cae", "cpu", "64x48", "auto"]
    assert (eager["engine"], eager["precision"], eager["runs"]) == ("eager", "float32", 2)
    assert auto["speedup_over_eager"] == pytest.approx(eager["median_ms"] / auto["median_ms"])
    assert auto["parameters"] == 549_297
    assert auto["macs"] == pytest.approx(21e9 * 64 * 48 / (624 * 464), rel=0.02)
    assert auto["file_to_file_ms"] > 0


@pytest.mark.parametrize("size", ["0x5", "640", "99999x99999", "-1x5"])
def test_benchmark_refuses_bad_sizes(run, size):
    assert "is not a size" in run("benchmark", "--size", size, status=2).stderr


def test_models_lists_every_model(run):
    lines = run("models").stdout.splitlines()[1:]
    assert [line.split()[0] for line in lines] == ["guided", "cae", "msbdn", "msbdn-large", "dcp"]
    assert "31,353,061" in lines[3]


@pytest.mark.parametrize("command", cli.commands)
def test_each_help_has_an_example(run, command):
    assert f"Example:\n    dehaze-cli {command}" in run(command, "--help").stdout
