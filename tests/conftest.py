import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import settings
from PIL import Image

from dehaze_cli.commands import cli

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

TESTS = Path(__file__).parent


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs links, signals or file names that Windows lacks")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEHAZE_CLI_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def hazy_photo():
    """A real scene under synthetic haze, at any size."""
    image = Image.open(TESTS.parent / "examples" / "picos-synthetic-haze.jpg").convert("RGB")
    return lambda width=160, height=120: np.array(image.resize((width, height), Image.Resampling.LANCZOS))


@pytest.fixture(scope="session")
def save():
    """Writes pixels, or else a small random scene that depends on the file's name."""

    def write(path, pixels=None, size=(48, 40), **options):
        if pixels is None:
            coarse = np.random.default_rng(zlib.crc32(path.stem.encode(errors="replace"))).random((5, 6, 3))
            pixels = np.array(Image.fromarray((255 * coarse).astype(np.uint8)).resize(size))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)
        return pixels

    return write


@pytest.fixture
def pairs(tmp_path, save):
    """Six scenes under an even red veil, which no bundled model expects."""
    for number in range(6):
        clear = save(tmp_path / "pairs" / "gt" / f"{number}.png", size=(64, 48))
        save(tmp_path / "pairs" / "hazy" / f"{number}_1.png", (0.5 * clear + (120, 40, 40)).astype(np.uint8))
    return tmp_path / "pairs"


@pytest.fixture
def run():
    """Runs the command line and checks its exit status. An exception, which would be a traceback, fails."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def refused(run):
    """Runs a command that must fail with one line, and returns that line."""

    def invoke(*arguments):
        (line,) = run(*arguments, status=1).stderr.splitlines()
        return line

    return invoke


@pytest.fixture(scope="session")
def authors_tensors():
    """MSBDN-DFF's 350 tensors under its authors' names, with the values behind expected_output.npy."""
    tensors = {}
    for line in (TESTS / "networks" / "data" / "tensors.tsv").read_text().splitlines()[1:]:
        name, text = line.split("\t")
        shape = tuple(map(int, text.split("x")))
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if len(shape) == 4:
            values = 0.7 * noise / np.sqrt(np.prod(shape[1:]))
        else:
            values = 0.05 * noise + (0 if name.endswith("bias") else 0.25)
        tensors[name] = torch.from_numpy(values).float()
    return tensors
