import pytest

from dehaze_cli.errors import DeviceError
from dehaze_cli.evaluation.timing import Case, complexity, measure_here
from dehaze_cli.networks.registry import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_only_full_resolution_networks_cost_more_on_larger_images(name):
    (_, small), (_, large) = (complexity(Case(name, "cpu", side, side, "auto")) for side in (64, 128))
    assert large == (small if name in ("guided", "dcp") else 4 * small)


def test_msbdn_large_costs_what_the_released_network_does():
    assert complexity(Case("msbdn-large", "cpu", 624, 464, "auto"))[1] == pytest.approx(108e9, rel=0.01)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", MODELS)
def test_batches_are_timed_per_image(name, device, monkeypatch):
    clock = iter([0, 30, 10, 80])  # the warm-up first
    monkeypatch.setattr("dehaze_cli.evaluation.timing._milliseconds", lambda call: next(clock))
    timing = measure_here(Case(name, device, 40, 30, "torch", runs=3, batch=2))
    assert (timing.min_ms, timing.median_ms, timing.max_ms) == (5, 15, 40)


def test_a_case_too_large_for_memory_gets_one_line():
    with pytest.raises(DeviceError, match="smaller --size or --batch"):
        measure_here(Case("dcp", "cpu", 100, 100, "auto", batch=2**40))
