from itertools import pairwise

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from dehaze_cli.inference.frames import Enlargement, Frame
from dehaze_cli.inference.tiling import blend_weights, correct_in_tiles, spans

CPU = torch.device("cpu")


@given(length=st.integers(1, 20_000), tile=st.integers(64, 2048))
def test_tiles_cover_everything_overlap_and_blend_to_one(length, tile):
    pieces, total = spans(length, tile), torch.zeros(length)
    for piece, weight in zip(pieces, blend_weights(pieces), strict=True):
        assert piece.stop - piece.start <= tile
        total[piece] += weight
    assert all(left.stop > right.start for left, right in pairwise(pieces))
    torch.testing.assert_close(total, torch.ones(length))


@given(height=st.integers(1, 200), width=st.integers(1, 200), batch=st.integers(1, 4))
def test_tiles_reproduce_a_pointwise_network(height, width, batch):
    pixels = np.random.default_rng(0).random((height, width, 3), np.float32)
    frame = Frame(pixels, None, CPU)
    correct_in_tiles(frame, lambda image: 0.8 * image + 0.1, 1, 64, batch)
    assert np.abs(frame.result - (0.8 * pixels + 0.1)).max() < 1e-3


def test_tiles_that_disagree_leave_no_patchwork():
    sky = np.broadcast_to(np.linspace(0.3, 0.9, 1500, dtype=np.float32)[None, :, None], (500, 1500, 3))
    frame = Frame(sky, None, CPU)
    correct_in_tiles(frame, lambda image: image - image.mean() / 4, 1, 256, 1)
    assert np.abs(frame.result - (sky - sky.mean() / 4)).max() < 0.5 / 255


def test_artefacts_of_the_reduced_pass_are_not_magnified():
    def striped(image):
        return image + 0.05 * (-1) ** torch.arange(image.shape[3])

    frame = Frame(np.full((920, 1240, 3), 0.5, np.float32), None, CPU)
    correct_in_tiles(frame, striped, 1, 2048, 1)
    assert np.abs(frame.result.reshape(920, 620, 6).mean(2) - 0.5).max() < 1 / 255


@given(height=st.integers(7, 300), width=st.integers(9, 100), step=st.integers(1, 50))
def test_enlargement_in_strips_is_bilinear_interpolation(height, width, step):
    maps = torch.rand(1, 2, 7, 9)
    enlarged = Enlargement(maps, Frame(np.zeros((height, width, 3), np.uint8), None, CPU))
    strips = torch.cat([enlarged[top : top + step] for top in range(0, height, step)], 2)
    torch.testing.assert_close(strips, F.interpolate(maps, (height, width), mode="bilinear"))
