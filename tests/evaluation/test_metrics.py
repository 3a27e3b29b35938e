import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, metrics, transform

from dehaze_cli.evaluation.ciede2000 import ciede2000
from dehaze_cli.evaluation.protocols import PROTOCOLS
from dehaze_cli.evaluation.psnr import psnr
from dehaze_cli.evaluation.scoring import score
from dehaze_cli.evaluation.ssim import ssim


def images(seed, height=150, width=30):
    rng = np.random.default_rng(seed)
    first = rng.random((height, width, 3), np.float32)
    return first, np.clip(first + rng.normal(0, rng.uniform(0.01, 0.5), first.shape), 0, 1).astype(np.float32)


def wang(first, second):
    options = {"gaussian_weights": True, "use_sample_covariance": False}
    return metrics.structural_similarity(first, second, data_range=1, channel_axis=2, **options)


@given(seed=st.integers(0, 1000))
def test_metrics_agree_with_scikit_image(seed):
    first, second = images(seed)
    box = metrics.structural_similarity(first, second, data_range=1, channel_axis=2)
    padded = (np.pad(image, ((5, 5), (5, 5), (0, 0))) for image in (first, second))
    difference = color.deltaE_ciede2000(color.rgb2lab(first), color.rgb2lab(second)).mean()
    assert psnr(first, second) == pytest.approx(metrics.peak_signal_noise_ratio(first, second, data_range=1))
    assert ssim(first, second) == pytest.approx(wang(first, second), abs=1e-5)
    assert ssim(first, second, "box") == pytest.approx(box, abs=1e-5)
    assert ssim(first, second, "gaussian-padded") == pytest.approx(wang(*padded), abs=1e-5)
    assert ciede2000(first, second) == pytest.approx(difference, rel=1e-3)


def test_equal_images_score_perfectly():
    image, _ = images(0)
    assert (psnr(image, image), ciede2000(image, image)) == (math.inf, 0)
    assert ssim(image, image) == pytest.approx(1)


def test_ssim_is_undefined_where_its_window_does_not_fit():
    assert math.isnan(ssim(*images(0, 10, 10)))


def test_the_y_protocol_scores_luma():
    pair = images(1)
    first, second = (color.rgb2ycbcr(image)[..., :1] / 255 for image in pair)
    scores = score(*pair, PROTOCOLS["y"])
    assert (scores.psnr, scores.ssim) == pytest.approx((psnr(first, second), wang(first, second)), abs=1e-4)


def test_the_dehazeformer_protocol_pools_for_ssim_alone():
    pair = images(2, 460, 620)
    scores = score(*pair, PROTOCOLS["dehazeformer"])
    pooled = (transform.downscale_local_mean(image, (2, 2, 1)) for image in pair)
    assert (scores.psnr, scores.ssim) == pytest.approx((psnr(*pair), wang(*pooled)), abs=1e-4)
