import json
import os
import pickle
import sys
import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

from dehaze_cli.checkpoints.format import Model, read_safetensors, save_checkpoint
from dehaze_cli.checkpoints.loading import bundled_path, load_model
from dehaze_cli.errors import CheckpointError
from dehaze_cli.networks.registry import MODELS

BUNDLED = [name for name, spec in MODELS.items() if spec.weights == "bundled"]


def test_bundled_weights_are_trained_and_small():
    assert all(load_model(name).training[-1]["step"] > 1000 for name in BUNDLED)
    assert sum(bundled_path(name).stat().st_size for name in BUNDLED) <= 20_000_000


def test_a_checkpoint_alone_rebuilds_its_network(tmp_path):
    network = MODELS["msbdn"].build({"levels": 2, "blocks": 1, "decoder": "twicing"}).eval()
    save_checkpoint(Model("msbdn", network, ({"step": 3},)), tmp_path / "w")
    loaded, image = load_model(weights=tmp_path / "w"), torch.rand(1, 3, 8, 8)
    assert (loaded.name, loaded.training) == ("msbdn", ({"step": 3},))
    assert torch.equal(loaded.network(image), network(image))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": "2"}, "upgrade dehaze-cli"),
        ({"model": "resnet"}, "no model named"),
        ({"model": "msbdn"}, "doesn't fit"),
        ({"settings": json.dumps({"growth": 10**7})}, "doesn't fit"),
        ({"settings": "[1]"}, "doesn't fit"),
        ({"settings": "{"}, "damaged metadata"),
        ({"training": "3"}, "damaged metadata"),
    ],
)
def test_wrong_metadata_is_named(tmp_path, change, message):
    tensors, metadata = read_safetensors(bundled_path("cae"))
    save_file(tensors, tmp_path / "w", {**metadata, **change})
    with pytest.raises(CheckpointError, match=message):
        load_model(weights=tmp_path / "w")


def test_weights_that_are_not_finite_are_refused(tmp_path):
    tensors, metadata = read_safetensors(bundled_path("cae"))
    save_file({**tensors, "stem.bias": tensors["stem.bias"] * torch.nan}, tmp_path / "w", metadata)
    with pytest.raises(CheckpointError, match="not finite"):
        load_model(weights=tmp_path / "w")


@given(length=st.integers(0, 1_000_000), pickled=st.booleans())
def test_a_truncated_checkpoint_is_refused(tmp_path_factory, length, pickled):
    path = tmp_path_factory.mktemp("cut") / "w"
    if pickled:
        torch.save(read_safetensors(bundled_path("cae"))[0], path, _use_new_zipfile_serialization=length % 2)
    path.write_bytes((path if pickled else bundled_path("cae")).read_bytes()[:length])
    with pytest.raises(CheckpointError):
        load_model(weights=path)


@pytest.mark.parametrize(
    "wrap", [lambda tensors: tensors, lambda tensors: {"state_dict": tensors, "epoch": 3}]
)
def test_a_plain_state_dict_is_recognised(tmp_path, wrap):
    model = load_model("cae")
    torch.save(wrap({f"module.{k}": v for k, v in model.network.state_dict().items()}), tmp_path / "w.pth")
    assert load_model(weights=tmp_path / "w.pth").digest() == model.digest()


def test_convert_reads_the_authors_pickled_module(tmp_path, authors_tensors, monkeypatch, run):
    source = types.ModuleType("networks.MSBDN-DFF-v1-1")
    source.Net = type("Net", (nn.Module,), {"__module__": source.__name__})
    root = source.Net()
    for name, tensor in authors_tensors.items():
        *path, leaf = name.split(".")
        owner = root
        for part in path:
            if part not in owner._modules:
                owner.add_module(part, nn.Sequential())
            owner = owner._modules[part]
        owner.register_parameter(leaf, nn.Parameter(tensor))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "networks", types.ModuleType("networks"))
        patch.setitem(sys.modules, source.__name__, source)
        with pytest.warns(UserWarning, match="source code"):
            torch.save(root, tmp_path / "model.pkl", _use_new_zipfile_serialization=False)

    run("convert", tmp_path / "model.pkl", "-o", tmp_path / "msbdn.safetensors")
    model = load_model("msbdn-large", tmp_path / "msbdn.safetensors")
    assert torch.equal(model.network.head.weight, authors_tensors["conv_output.conv2d.weight"])


@pytest.mark.parametrize("kind", ["header", "legacy", "zip"])
def test_nothing_in_a_pickle_runs(tmp_path, kind):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    if kind == "header":
        (tmp_path / "w").write_bytes(pickle.dumps(Payload(), 2))
    else:
        torch.save(Payload(), tmp_path / "w", _use_new_zipfile_serialization=kind == "zip")
    with pytest.raises(CheckpointError):
        load_model(weights=tmp_path / "w")
    assert not (tmp_path / "ran").exists()


def test_hub_weights_are_fetched_or_found_in_the_cache(monkeypatch):
    import huggingface_hub as hub

    def unreachable(*arguments, **options):
        raise OSError("no route")

    asked = []
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url, timeout: None)
    monkeypatch.setattr(
        hub, "hf_hub_download", lambda *a, revision: asked.append((*a, revision)) or bundled_path("cae")
    )
    assert load_model(weights="hf://owner/repo/runs/best.safetensors@v2").name == "cae"
    assert asked == [("owner/repo", "runs/best.safetensors", "v2")]

    monkeypatch.setattr(hub, "get_hf_file_metadata", unreachable)
    with pytest.raises(CheckpointError, match=r"not cached.*no route"):
        load_model(weights="hf://owner/repo/w")
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *a, revision: str(bundled_path("cae")))
    assert load_model(weights="hf://owner/repo/w").name == "cae"


@pytest.mark.parametrize("name", BUNDLED)
def test_onnx_matches_the_network_at_other_sizes(tmp_path, run, name, hazy_photo):
    onnxruntime = pytest.importorskip("onnxruntime")
    run("export", "-m", name, "-o", tmp_path / "n.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "n.onnx")
    for size in ((96, 64), (400, 304)):
        image = torch.from_numpy(hazy_photo(*size)).permute(2, 0, 1)[None] / 255
        (result,) = session.run(["dehazed"], {"hazy": image.numpy()})
        assert np.abs(result - load_model(name).network(image).detach().numpy()).max() < 2e-3


@given(
    kind=st.sampled_from(["ours", "legacy", "zip"]),
    damage=st.dictionaries(st.integers(0, 1500), st.integers(0, 255), min_size=1, max_size=4),
)
def test_a_damaged_checkpoint_loads_or_is_refused(tmp_path_factory, kind, damage):
    path = tmp_path_factory.mktemp("damaged") / "w"
    if kind != "ours":
        tensors = read_safetensors(bundled_path("cae"))[0]
        torch.save(tensors, path, _use_new_zipfile_serialization=kind == "zip")
    data = bytearray((bundled_path("cae") if kind == "ours" else path).read_bytes())
    for place, value in damage.items():
        data[place] = value
    path.write_bytes(data)
    try:
        assert load_model(weights=path).name == "cae"
    except CheckpointError as error:
        assert "\n" not in str(error)
