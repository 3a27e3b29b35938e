import pytest
from hypothesis import given
from hypothesis import strategies as st

from dehaze_cli.datasets.discovery import find_subsets, pair_folders
from dehaze_cli.errors import DatasetError


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found_pairs(root):
    return {s.hazy: s.clear for subset in find_subsets(root) if subset.paired for s in subset.samples}


@pytest.mark.parametrize(
    ("hazy", "clear"),
    [
        ("SOTS/indoor/hazy/1400_3.png", "SOTS/indoor/gt/1400.png"),
        ("SOTS/outdoor/hazy/0001_0.8_0.2.jpg", "SOTS/outdoor/clear/0001.png"),
        ("HSTS/synthetic/synthetic/0586.jpg", "HSTS/synthetic/original/0586.jpg"),
        ("ITS/hazy/1_1_0.90179.png", "ITS/clear/1.png"),
        ("OTS/haze/part1/0025_0.8_0.1.jpg", "OTS/clear/0025.jpg"),
        ("RESIDE-6K/test/hazy/1.jpg", "RESIDE-6K/test/GT/1.jpg"),
        ("# O-HAZY NTIRE 2018/hazy/01_outdoor_hazy.JPG", "# O-HAZY NTIRE 2018/GT/01_outdoor_GT.jpg"),
        ("I-HAZE/train/hazy/10_indoor_hazy.jpg", "I-HAZE/train/GT/10_indoor_GT.jpg"),
        ("own/hazy_img/light_haze/1.png", "own/gt_img/1.png"),
        ("own/haze/1.png", "own/haze-free/1.png"),
        ("own/foggy/1.png", "own/truth/1.png"),
        ("own/input/1.png", "own/label/1.png"),
        ("NH-HAZE/01_hazy.png", "NH-HAZE/01_GT.png"),
        ("Dense_Haze/hazy/01_hazy.png", "Dense_Haze/GT/01_GT.png"),
        ("HazeRD/data/simu/IMG_6895_50.jpg", "HazeRD/data/img/IMG_6895_RGB.jpg"),
    ],
)
def test_data_sets_pair_as_downloaded(tmp_path, hazy, clear):
    lay_out(tmp_path, hazy, clear)
    (tmp_path / hazy).with_name("._junk.png").touch()
    (tmp_path / hazy).with_name("Thumbs.db").touch()
    assert found_pairs(tmp_path) == {tmp_path / hazy: tmp_path / clear}


@given(scenes=st.sets(st.integers(0, 120), min_size=1, max_size=12))
def test_pairing_is_by_name_not_order(tmp_path_factory, scenes):
    root = tmp_path_factory.mktemp("set")
    expected = {f"hazy/{n}_{version}.png": f"gt/{n}.png" for n in scenes for version in (1, 10)}
    lay_out(root, *expected, *expected.values())
    assert found_pairs(root) == {root / hazy: root / clear for hazy, clear in expected.items()}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["hazy/1.png", "hazy/12.png", "gt/1.png"], "no clear photo has the name of 12.png"),
        (["hazy/1.png", "gt/1.png", "gt/1.jpg"], "any of 1.jpg, 1.png"),
        (["hazy/1.png", "gt/1.png", "clear/1.png"], "several"),
        (["hazy/part1/1.png", "other/1.png"], "hazy holds hazy photos"),
        (["input/1.png", "other/1.png"], "input holds hazy photos"),
        (["train_hazy/1.png", "train_ref/1.png"], "no `clear` or `gt` folder"),
        (["clear/1.png", "clear/2.png", "depth/1.png"], "no map for 2.png"),
        (["notes.txt"], "no photos"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, names, message):
    lay_out(tmp_path, *names)
    with pytest.raises(DatasetError, match=message):
        find_subsets(tmp_path)


@pytest.mark.posix
def test_no_photo_is_dropped_or_paired_with_itself(tmp_path):
    lay_out(tmp_path, "a/1.png", "a/original/1.png", "a/night sky/3.png", "b/4.png")
    (tmp_path / "a/original/more").symlink_to(tmp_path / "b")
    assert sum(len(subset.samples) for subset in find_subsets(tmp_path / "a")) == 4
    (tmp_path / "a/night sky/3.png").unlink()
    assert len(pair_folders(tmp_path / "a", tmp_path / "a/original").samples) == 1


def test_clear_photos_get_their_maps_and_unused_references_are_kept_for_a_message(tmp_path):
    lay_out(tmp_path, "a/clear/1.jpg", "a/Depth/1.png", "b/2.jpg", "c/hazy/3.png", "c/gt/3.png", "c/gt/4.png")
    with_depth, plain, paired = find_subsets(tmp_path)
    assert with_depth.samples[0].depth == tmp_path / "a/Depth/1.png"
    assert (plain.paired, plain.samples[0].depth) == (False, None)
    assert paired.unmatched == (tmp_path / "c/gt/4.png",)


def test_halves_inside_the_hazy_and_clear_folders_are_sets_of_their_own(tmp_path):
    lay_out(tmp_path, *(f"{side}/{half}/1.png" for side in ("hazy", "gt") for half in ("train", "test")))
    found = [(s.folder.name, s.samples[0].clear.parent.name, s.unfit) for s in find_subsets(tmp_path)]
    assert found == [("test", "test", "a test set"), ("train", "train", None)]


def test_only_the_training_sets_of_reside_are_fit_to_train_on(tmp_path):
    pairs = [f"{name}/{side}/1.png" for name in ("ITS", "SOTS/indoor") for side in ("hazy", "gt")]
    lay_out(tmp_path, *pairs, "RTTS/JPEGImages/1.png")
    assert [subset.unfit for subset in find_subsets(tmp_path)] == [None, "real haze", "a test set"]
    assert [subset.unfit for subset in find_subsets(tmp_path / "SOTS")] == [None]


def test_a_named_folder_is_clear_unless_it_says_hazy(tmp_path):
    lay_out(tmp_path, "input/1.png", "hazy/1.png")
    assert not find_subsets(tmp_path / "input")[0].paired
    with pytest.raises(DatasetError, match="holds hazy photos"):
        find_subsets(tmp_path / "hazy")
