"""What only a real process shows: signals, two runs at once, and the network."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dehaze_cli.checkpoints.loading import load_model
from dehaze_cli.photos import read_photo

PHOTOS = 80


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    for number in range(PHOTOS):
        save(Path(f"in/{number}.png"))


def start(*arguments):
    command = [sys.executable, "-m", "dehaze_cli", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(path, process):
    deadline = time.monotonic() + 120
    while not Path(path).exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


def results():
    return [read_photo(path) for path in Path("dehazed").glob("*.png")]


@pytest.mark.posix
@pytest.mark.parametrize(("name", "status", "said"), [("SIGINT", 130, "Interrupted.\n"), ("SIGKILL", -9, "")])
def test_a_stopped_run_leaves_whole_results_and_goes_on(run, name, status, said):
    # A handler is reset in a child, but a signal ignored by a shell's background job would stay ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start("dehaze", "in")
    wait_for("dehazed/0.png", process)
    process.send_signal(getattr(signal, name))
    assert (process.communicate()[1], process.returncode) == (said, status)
    assert 0 < len(results()) < PHOTOS
    run("dehaze", "in")
    assert len(results()) == PHOTOS and not list(Path("dehazed").glob("*part"))


def test_killed_training_resumes(run, pairs):
    process = start("train", pairs, "-o", "run", "--set=epochs=3", "--set=batch=2")
    wait_for("run/best.safetensors", process)
    process.kill()
    process.communicate()
    assert "dB after" in run("train", "-o", "run", "--resume").stdout
    assert load_model(weights="run/last.safetensors").training[-1]["step"] == 8


def test_two_runs_share_a_folder(run):
    for process in [start("dehaze", "in") for _ in range(2)]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert len(results()) == PHOTOS
    assert f"{PHOTOS} skipped" in run("dehaze", "in").stdout


def test_no_command_touches_the_network(pairs):
    script = """
import os, sys
from dehaze_cli.commands import cli
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(7))
for line in sys.argv[1:]:
    cli(line.split(), standalone_mode=False)
"""
    lines = [
        "models",
        "dehaze in/0.png -m cae --report r.html",
        "eval pairs",
        "synth pairs/gt -o made",
        "train pairs -o run --set=epochs=1 --set=batch=2",
        "convert run/best.safetensors -o half.safetensors --half",
    ]
    subprocess.run([sys.executable, "-c", script, *lines], check=True, capture_output=True)
