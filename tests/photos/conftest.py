import pytest

from dehaze_cli.formats import FORMATS
from dehaze_cli.photos import read_photo


@pytest.fixture
def path(tmp_path):
    """Named so that neither the suffix nor the characters can help."""
    return tmp_path / "霧 [1].dat"


@pytest.fixture
def read(path):
    def read_bytes(data):
        path.write_bytes(data)
        return read_photo(path)

    return read_bytes


@pytest.fixture(params=list(FORMATS))
def format_name(request):
    if request.param == "heic":
        pytest.importorskip("pillow_heif")
    return request.param
