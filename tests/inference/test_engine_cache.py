import numpy as np
import pytest
import torch

from dehaze_cli import Dehazer
from dehaze_cli.checkpoints.format import Model
from dehaze_cli.networks.registry import MODELS


def tiny(seed):
    torch.manual_seed(seed)
    return Dehazer(Model("msbdn", MODELS["msbdn"].build({"levels": 2, "blocks": 0}).eval()), device="cpu")


def test_the_cache_follows_the_weights_and_survives_damage(tmp_path, monkeypatch, hazy_photo):
    monkeypatch.setenv("DEHAZE_CLI_CACHE", str(tmp_path))
    first = tiny(0)
    if "OpenVINO" not in first.engine.name:
        pytest.skip("torch serves on this platform")
    expected = first(hazy_photo())
    (blob,) = tmp_path.iterdir()
    written = blob.stat().st_mtime_ns
    assert np.array_equal(tiny(0)(hazy_photo()), expected)
    assert blob.stat().st_mtime_ns == written

    blob.write_bytes(blob.read_bytes()[:-100] + bytes(100))
    assert np.array_equal(tiny(0)(hazy_photo()), expected)
    (tmp_path / "theirs.blob").touch()
    monkeypatch.setattr("dehaze_cli.inference.openvino_engine.CACHED_MODELS", 1)
    assert not np.array_equal(tiny(1)(hazy_photo()), expected)
    assert (tmp_path / "theirs.blob").exists() and not blob.exists()

    monkeypatch.setenv("DEHAZE_CLI_CACHE", str(tmp_path / "theirs.blob" / "not-a-folder"))
    assert np.array_equal(tiny(0)(hazy_photo()), expected)
