import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from dehaze_cli import machine
from dehaze_cli.inference.device import set_threads
from dehaze_cli.inference.transfers import Turns, download, upload


@pytest.mark.parametrize(("limit", "threads"), [("50000 100000", 1), ("250000 100000", 3), ("max 100000", 8)])
def test_threads_respect_a_container_quota(tmp_path, monkeypatch, limit, threads):
    (tmp_path / "cpu.max").write_text(limit + "\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(12), raising=False)
    before = torch.get_num_threads()
    try:
        assert set_threads(8) == 8
        assert set_threads() == torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


def test_memory_respects_a_container_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    unlimited = machine.allowed_memory()
    for text, expected in (("max\n", unlimited), ("1000000\n", 10**6)):
        (tmp_path / "memory.max").write_text(text)
        assert machine.allowed_memory() == expected


def test_ranks_divide_the_cores_though_torchrun_asks_for_one_thread(tmp_path, monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(12), raising=False)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    try:
        set_threads(1)
        assert set_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_turns_admit_that_many_and_come_back_after_an_error():
    turns, entered = Turns(torch.device("cpu"), 2), threading.Event()

    def enter():
        with turns.take():
            entered.set()

    with pytest.raises(KeyError), turns.take():
        raise KeyError
    with ThreadPoolExecutor(1) as pool, turns.take():
        with turns.take():
            pool.submit(enter)
            assert not entered.wait(0.1)
        assert entered.wait(10)


@pytest.mark.cuda
def test_each_turn_on_a_gpu_has_its_own_stream_and_copies_arrive_whole():
    device, values = torch.device("cuda", 0), torch.rand(300, 400, 3)[::2, 5:]
    turns = Turns(device, 2)
    with turns.take():
        first = torch.cuda.current_stream()
        with turns.take():
            assert first != torch.cuda.current_stream() != torch.cuda.default_stream()
            assert torch.equal(download(2 * upload(values, device)), 2 * values)
