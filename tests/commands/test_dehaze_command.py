import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from rich.console import Console

from dehaze_cli import Dehazer
from dehaze_cli.checkpoints.loading import bundled_path
from dehaze_cli.commands import output
from dehaze_cli.formats import FORMATS
from dehaze_cli.inference.frames import Frame
from dehaze_cli.photos import photo_size


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    save(Path("in/a.png"))


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("[!.]*") if p.is_file())


@pytest.mark.posix
def test_a_library_comes_back_with_its_names_formats_and_dates(run, save):
    names = ["[red]b :smile:.JPG", "a.png", "no suffix", "trip/北京/c.webp"]
    for name, kind in zip(names, ("jpeg", "png", "bmp", "webp"), strict=True):
        save(Path("in", name), format=kind)
    for junk in ("desktop.ini", "._a.png", "a.xmp", "a.CR2", "clip.mov", "a.gif"):
        Path("in", junk).write_text("junk")
    os.utime("in/a.png", (10**9, 10**9))

    result = run("dehaze", "in", "--json", "r.json")
    assert files("dehazed") == names
    assert [Image.open(Path("dehazed", name)).format for name in names] == ["JPEG", "PNG", "BMP", "WEBP"]
    assert Path("dehazed/a.png").stat().st_mtime == 10**9
    assert np.array_equal(Image.open("dehazed/a.png"), Dehazer()(Image.open("in/a.png")))
    assert "[red]b :smile:.JPG" in result.stdout and "3 unsupported" in result.stdout
    assert "a.CR2" in result.stderr and "clip.mov" in result.stderr
    first = json.loads(Path("r.json").read_text())["results"][0]
    assert (first["width"], first["height"], first["tiles"]) == (48, 40, 1)
    assert min(first["decode_ms"], first["network_ms"], first["encode_ms"]) > 0


def test_several_folders_keep_their_names(run, save):
    save(Path("other/a.png"))
    run("dehaze", "in", "other", "-o", "out")
    assert files("out") == ["in/a.png", "other/a.png"]


def test_one_photo_can_name_its_output_and_format(run):
    run("dehaze", "in/a.png", "-o", "new/result.jpg")
    run("dehaze", "in", "-o", "out", "--format", "tiff")
    assert (Image.open("new/result.jpg").format, Image.open("out/a.tif").format) == ("JPEG", "TIFF")


def test_running_again_redoes_only_what_is_stale(run, save):
    save(Path("in/b.png"))
    run("dehaze", "in")
    assert "0 dehazed" in (again := run("dehaze", "in").stdout) and "2 skipped" in again
    save(Path("in/b.png"), size=(30, 30))
    assert "1 dehazed" in run("dehaze", "in").stdout
    for change in (["--strength", 0.5], ["-m", "dcp"], [], ["--overwrite"], ["--strip-metadata"]):
        assert "2 dehazed" in run("dehaze", "in", *change).stdout


def test_files_of_others_are_replaced_only_on_request(run, refused, save):
    theirs = save(Path("dehazed/a.png"), size=(9, 9))
    assert "--overwrite" in refused("dehaze", "in")
    assert np.array_equal(Image.open("dehazed/a.png"), theirs)
    run("dehaze", "in", "--overwrite")

    save(Path("card2/a.png"), size=(20, 20))
    assert "another photo" in refused("dehaze", "card2")
    save(Path("dehazed/a.png"), size=(9, 9))
    assert "edited" in refused("dehaze", "in", "--strength", 0.5)


def test_a_reused_camera_name_is_not_taken_for_an_edit(run, refused, save):
    def shoot(taken, width):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        save(Path("card/IMG_1.jpg"), size=(width, 20), exif=exif)

    shoot("2026:05:01 10:00:00", 20)
    run("dehaze", "card")
    shoot("2026:05:01 10:00:00", 30)
    assert "1 dehazed" in run("dehaze", "card").stdout
    shoot("2026:08:09 18:30:00", 40)
    assert "another photo" in refused("dehaze", "card")
    assert Image.open("dehazed/IMG_1.jpg").width == 30


def test_a_moved_folder_is_still_done(run):
    run("dehaze", "in")
    Path("in").rename("moved")
    assert "1 skipped" in run("dehaze", "moved").stdout


def test_a_copy_with_new_dates_is_the_same_photo(run):
    run("dehaze", "in")
    shutil.copytree("in", "copy")
    os.utime("copy/a.png", (10**9, 10**9))
    assert "1 dehazed" in run("dehaze", "copy").stdout


def test_scans_that_start_alike_are_told_apart(run, refused, save):
    for shade, folder in enumerate(("one", "two")):
        page = np.full((300, 300, 3), 255, np.uint8)
        page[130:160] = shade
        save(Path(folder, "scan.bmp"), page)
    run("dehaze", "one")
    assert "another photo" in refused("dehaze", "two")


def test_earlier_results_are_dehazed_again_only_if_named(run, save):
    run("dehaze", "in", "-o", "in/v1")
    save(Path("in/v1/theirs.png"))
    assert "1 passed over as earlier results" in run("dehaze", "in", "-o", "in/v2").stdout
    assert files("in/v2") == ["a.png", "v1/theirs.png"]
    run("dehaze", "in/v1", "-o", "twice")
    assert files("twice") == ["a.png", "theirs.png"]


def test_results_beside_their_sources_can_be_resumed(run):
    run("dehaze", "in", "-o", "in", "--format", "tiff")
    assert "1 skipped as done" in run("dehaze", "in", "-o", "in", "--format", "tiff").stdout


def test_an_original_that_took_a_results_name_is_safe(run, refused, save):
    run("dehaze", "in", "-o", "in/best")
    save(Path("in/best/a.png"), size=(9, 9))
    assert "may be an original" in refused("dehaze", "in", "-o", "in/best", "--overwrite")


def test_a_folder_that_cannot_be_entered_stops_nothing(refused, save, monkeypatch):
    def is_dir(path, real=Path.is_dir):
        if path.parent.name == "shut":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path)

    save(Path("in/shut/b.png"))
    monkeypatch.setattr(Path, "is_dir", is_dir)
    assert "Permission denied" in refused("dehaze", "in")
    assert files("dehazed") == ["a.png"]


@pytest.mark.posix
@pytest.mark.parametrize(
    "arguments", ["dehaze in -o loop", "train loop -o run", "train in --val loop -o run"]
)
def test_a_link_to_itself_gets_one_line(refused, arguments):
    Path("loop").symlink_to("loop")
    assert "loop" in refused(*arguments.split())


def test_reports_that_would_fail_are_refused_before_the_work(run, refused):
    assert "not a writable folder" in refused("dehaze", "in", "--json", "in/a.png/r.json")
    assert "two reports" in run("dehaze", "in", "--json", "r", "--report", "./r", status=2).stderr
    assert not Path("dehazed").exists()


def test_originals_under_an_output_inside_the_input_are_safe(refused, save):
    original = save(Path("in/best/a.png"), size=(9, 9))
    assert "may be an original" in refused("dehaze", "in", "-o", "in/best", "--overwrite")
    assert np.array_equal(Image.open("in/best/a.png"), original)


def test_running_out_of_memory_fails_only_that_photo(refused, save, monkeypatch):
    def allocate(frame, size):
        return torch.zeros(1, 3, *((2**24, 2**24) if frame.width == 48 else size))

    save(Path("in/b.png"), size=(9, 9))
    monkeypatch.setattr(Frame, "view", allocate)
    assert "a.png: cpu ran out of memory" in refused("dehaze", "in", "--device", "cpu")
    assert files("dehazed") == ["b.png"]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_single_pixel_with_alpha_converts_to_every_format(run, save, kind):
    save(Path("dot.png"), np.full((1, 1, 4), 99, np.uint8))
    run("dehaze", "dot.png", "--format", kind)
    assert photo_size(Path(f"dehazed/dot{FORMATS[kind]}")) == (1, 1)


@pytest.mark.posix
@pytest.mark.parametrize("target", ["in", "in/a.png", "new/../in", "linked", "soft", "hard"])
def test_an_input_is_never_overwritten(refused, target):
    Path("linked").symlink_to("in")
    for folder in ("soft", "hard"):
        Path(folder).mkdir()
    Path("soft/a.png").symlink_to("../in/a.png")
    Path("hard/a.png").hardlink_to("in/a.png")
    before = Path("in/a.png").read_bytes()
    assert "is an input" in refused("dehaze", "in/a.png", "-o", target, "--overwrite")
    assert Path("in/a.png").read_bytes() == before


@pytest.mark.parametrize("option", ["--json", "--report"])
def test_a_report_never_replaces_a_photo(run, option):
    assert "name of a photo" in run("dehaze", "in", option, "in/a.png", status=2).stderr


def test_shared_outputs_are_caught_before_any_work(refused, save):
    save(Path("in/a.bmp"))
    assert "both be written" in refused("dehaze", "in", "--format", "png")
    assert not Path("dehazed").exists()


@pytest.mark.posix
def test_the_output_and_link_loops_are_not_read(run):
    Path("in/loop").symlink_to(".")
    for _ in range(2):
        run("dehaze", "in", "-o", "in/out")
    assert files("in/out") == ["a.png"]


def test_a_damaged_photo_is_named_and_the_rest_go_on(refused, save):
    save(Path("in/0.jpg"), size=(200, 200))
    Path("in/0.jpg").write_bytes(Path("in/0.jpg").read_bytes()[:1500])
    assert "0.jpg" in refused("dehaze", "in")
    assert files("dehazed") == ["a.png"]


def test_errors_stay_on_stderr_while_a_progress_bar_shows(run, monkeypatch):
    monkeypatch.setattr(output, "out", Console(force_terminal=True))
    Path("in/0.jpg").write_text("junk")
    result = run("dehaze", "in", status=1)
    assert "100%" in result.stdout
    assert "0.jpg" in result.stderr


def test_a_full_disk_keeps_the_old_result_and_it_is_not_taken_for_the_new(run, refused, monkeypatch, save):
    def full(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    save(Path("same size/a.bmp"))
    run("dehaze", "same size")
    before = Path("dehazed/a.bmp").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        assert "a.bmp: No space left" in refused("dehaze", "same size", "--strength", 0.3)
    assert Path("dehazed/a.bmp").read_bytes() == before
    assert not list(Path("dehazed").glob("*part"))
    assert "1 dehazed" in run("dehaze", "same size", "--strength", 0.3).stdout


@pytest.mark.parametrize("damage", [b'\n{"name": "a.p', b"\n\xff\xfe", b"\n[1]", b"\r\n\r\n"])
def test_a_damaged_record_line_costs_nothing(run, damage):
    run("dehaze", "in")
    with Path("dehazed/.dehaze-cli.jsonl").open("ab") as record:
        record.write(damage)
    assert "1 skipped" in run("dehaze", "in").stdout


def test_each_torchrun_rank_takes_its_share(run, save, monkeypatch):
    for name in "bc":
        save(Path(f"in/{name}.png"))
    for name, value in {"TORCHELASTIC_RUN_ID": "1", "WORLD_SIZE": "2", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    run("dehaze", "in")
    assert files("dehazed") == ["b.png"]
    monkeypatch.setenv("RANK", "0")
    assert "2 dehazed" in run("dehaze", "in").stdout


@pytest.mark.posix
def test_the_report_is_self_contained_and_names_stay_text(run, save):
    save(Path("in/<img src=x>&$title.png"))
    assert run("dehaze", "in", "--report", "r.html", "--quiet").output == ""
    page = Path("r.html").read_text()
    assert "&lt;img src=x&gt;&amp;$title.png" in page
    assert page.count('src="data:image/jpeg') == page.count("<img") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "no such file"),
        (["empty"], "No photos"),
        (["notes.txt"], "notes.txt"),
        (["in", "-o", "notes.txt"], "is a file"),
        (["in", "-o", "b.png"], "single input file"),
        (["in/a.png", "-o", "b.gif"], "can't be written"),
        (["in", "--weights", "notes.txt"], "not a checkpoint"),
        (["in", "--weights", "missing"], "not a weights file"),
        (["in", "-m", "msbdn", "--weights", bundled_path("cae")], "holds cae weights, not msbdn"),
        (["in", "-m", "msbdn-large"], "dehaze-cli convert"),
        (["in", "--device", "gpu"], "Unknown device"),
    ],
)
def test_bad_input_gets_one_line(refused, arguments, message):
    Path("empty").mkdir()
    Path("notes.txt").write_text("not a photo")
    assert message in refused("dehaze", *arguments)


def test_cuda_without_a_gpu_is_an_error(refused, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "cuda is not available" in refused("dehaze", "in", "--device", "cuda")


def test_a_drives_bin_and_thumbnail_folders_are_passed_over(run, save):
    for folder in ("$RECYCLE.BIN", "trip/@eaDir"):
        save(Path("in") / folder / "old.png")
    run("dehaze", "in", "-o", "out")
    assert files("out") == ["a.png"]


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["guided", "msbdn"])
def test_photos_that_share_a_gpu_come_out_as_on_the_cpu(run, save, model):
    for number in range(6):
        save(Path(f"many/{number}.png"), size=(500 + 200 * number, 700))
    for device in ("cpu", "cuda"):
        run("dehaze", "many", "-m", model, "--device", device, "-o", device)
    for path in Path("cpu").glob("*.png"):
        on_cpu, on_gpu = (np.array(Image.open(p), float) for p in (path, Path("cuda") / path.name))
        assert np.abs(on_cpu - on_gpu).mean() < 1.5


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["train", "--help"], ["dehaze", "-m", "x"]])
def test_help_and_usage_errors_need_no_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "dehaze_cli", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "dehaze_cli.commands" in imports
    assert "torch" not in imports


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_odd_names_work_on_an_ascii_terminal(save):
    names = ["\udcff.png", "two\nlines.png", "北京.png"]
    for name in names:
        save(Path("odd", name))
    command = [sys.executable, "-m", "dehaze_cli", "dehaze", "odd", "--json", "r.json", "--report", "r.html"]
    subprocess.run(command, check=True, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert set(files("dehazed")) == set(names)
