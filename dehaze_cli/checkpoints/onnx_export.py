"""A network as an ONNX file."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from dehaze_cli.checkpoints.format import Model
from dehaze_cli.errors import CheckpointError
from dehaze_cli.files import write_atomically


def export_onnx(model: Model, path: Path) -> None:
    """`hazy` goes in and `dehazed` comes out, as in `Network.forward`, at any size that it takes."""
    if not find_spec("onnxscript"):
        raise CheckpointError('ONNX export needs an extra: pip install "dehaze-cli[onnx]"')
    network = model.network
    sides = (torch.export.Dim(name, min=2) for name in ("height", "width"))
    height, width = (network.multiple * side if network.multiple > 1 else side for side in sides)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (torch.zeros(1, 3, 320, 384),),
            input_names=["hazy"],
            output_names=["dehazed"],
            dynamic_shapes=({2: height, 3: width},),
            verbose=False,
        )
    assert program is not None
    write_atomically(path, program.model_proto.SerializeToString())
