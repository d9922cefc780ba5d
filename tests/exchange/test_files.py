"""Import from HDF5, NumPy files and pickles, and export."""

import json
import pickle

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import InputError
from teachtext.base.files import text_key
from teachtext.cli.exchange import export, import_
from teachtext.datasets.scan import scan
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec
from teachtext.workspace import Workspace
from tests.datasets.files import write
from tests.exchange.stored import files_in, stored

VALUES = {name: np.arange(6.0).reshape(2, 3) + 10 * index for index, name in enumerate(["007", "v1", "v2"])}
TABLE, IDS = np.stack(list(VALUES.values())), list(VALUES)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def npz(path, arrays):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **arrays)
    return path


def npy_folder(path, arrays):
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / f"{name}.npy", array)
    return write(path, ["._007.npy", "notes.txt"])


def pickled(path, value):
    path.write_bytes(pickle.dumps(value))
    return path


def renamed(pattern):
    return {pattern.format(name): array for name, array in VALUES.items()}


def with_videos(workspace, tmp_path, files, captions=None):
    if captions:
        write(tmp_path, {"c.csv": captions})
    found = scan("d", write(tmp_path / "videos", files), captions and tmp_path / "c.csv", None, tmp_path / "hashes")
    workspace.datasets.save(found.dataset)
    return found.dataset


LAYOUTS = {
    "an array for each id": lambda at: (hdf5(at / "a.h5", VALUES), {}),
    "a group for each id": lambda at: (hdf5(at / "a.hdf5", renamed("{}/c3d_features")), {}),
    "groups of two arrays": lambda at: (hdf5(at / "a.h5", renamed("{}/rgb") | renamed("{}/flow")), {"key": "rgb"}),
    "a group for each feature": lambda at: (hdf5(at / "a.h5", renamed("rgb/{}") | {"flow/x": [1]}), {"key": "rgb"}),
    "an HDF5 table": lambda at: (hdf5(at / "a.h5", {"features": TABLE, "video_ids": IDS}), {}),
    "hickle 3": lambda at: (hdf5(at / "a.hickle", renamed("data_0/'{}'/data_0")), {}),
    "hickle 5": lambda at: (hdf5(at / "a.hickle", renamed('data/"{}"') | {"hickle_types_table/0": [1]}), {}),
    "npz": lambda at: (npz(at / "a.npz", VALUES), {}),
    "an npz table": lambda at: (npz(at / "a.npz", {"x": TABLE, "ids": IDS}), {}),
    "an npy table": lambda at: (
        npy_folder(at / "f", {"all": TABLE}) / "all.npy",
        {"ids": str(write(at, {"ids.txt": "\n".join(IDS)}) / "ids.txt")},
    ),
    "npy files": lambda at: (npy_folder(at / "f", {name: own[:, :, None, None] for name, own in VALUES.items()}), {}),
    "npz files": lambda at: ([npz(at / f"f/{name}.npz", {"x": own}) for name, own in VALUES.items()].pop().parent, {}),
    "a pickle": lambda at: (pickled(at / "a.pkl", VALUES), {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows(workspace, tmp_path, layout):
    source, options = LAYOUTS[layout](tmp_path)
    report = workspace.import_("d", source, name="rgb", **options)["features"]["experts/rgb"]
    assert (report["imported"], report["width"], report["modality"]) == (3, 3, "features")
    np.testing.assert_equal(stored(workspace, "experts/rgb"), {name: Rows(own) for name, own in VALUES.items()})


def test_times_come_from_the_file_or_from_a_rate(workspace, tmp_path):
    workspace.import_("d", npz(tmp_path / "f/v.npz", {"x": TABLE[0], "timestamps": [3, 8]}).parent)
    workspace.import_("d", hdf5(tmp_path / "g.h5", {"v": TABLE[0]}), rate=np.float32(2))
    assert [stored(workspace, f"experts/{name}")["v"].times.tolist() for name in "fg"] == [[3, 8], [0.25, 0.75]]


def test_ids_find_the_files_of_a_dataset_and_the_rest_are_named(workspace, tmp_path):
    files = {"a/007.mp4": "1", "copy.mp4": "2", "v1.avi": "2", "silent.mp4": "3", "other.mp4": "4"}
    dataset = with_videos(workspace, tmp_path, files)
    report = workspace.import_("d", hdf5(tmp_path / "x.h5", {**VALUES, "silent": np.nan}))["features"]["experts/x"]
    assert (report["missing"], report["unknown"], report["absent"]) == (["copy.mp4", "other.mp4"], ["v2"], 2)
    found = {name: rows.values for name, rows in stored(workspace, "experts/x").items()}
    np.testing.assert_equal(found, {"a/007.mp4": TABLE[0], "copy.mp4": TABLE[1], "v1.avi": TABLE[1]})
    assert workspace.datasets.load("d") == dataset


def test_a_captioned_video_that_the_first_feature_lacks_can_get_the_next(workspace, tmp_path):
    write(tmp_path, {"c.csv": "video,caption,split\nv1.mp4,one,train\nsilent.mp4,two,test\n"})
    workspace.import_("d", hdf5(tmp_path / "audio.h5", VALUES), captions=str(tmp_path / "c.csv"))
    workspace.import_("d", hdf5(tmp_path / "rgb.h5", {"silent": [1.0, 2.0]}))
    assert [clip.video.name for clip in workspace.datasets.load("d").clips("test")] == ["silent.mp4"]
    assert stored(workspace, "experts/rgb")["silent.mp4"].values.tolist() == [[1, 2]]


def test_the_same_file_is_never_read_stale_and_never_stored_twice(workspace, tmp_path):
    source = npz(tmp_path / "a.npz", {"x": TABLE, "y": -TABLE})
    for ids, key, expected in [(IDS, "x", TABLE[0]), (IDS, "y", -TABLE[0]), (IDS[::-1], "y", -TABLE[2])]:
        write(tmp_path, {"ids.txt": "\n".join(ids)})
        workspace.import_("d", source, name="a", key=key, ids=tmp_path / "ids.txt")
        np.testing.assert_equal(stored(workspace, "experts/a")["007"].values, expected)
    before = files_in(workspace.cache.root)
    workspace.import_("another", source, key="y", ids=tmp_path / "ids.txt")
    assert files_in(workspace.cache.root) == before


def test_captions_get_their_features_by_video_in_order(workspace, tmp_path):
    with_videos(workspace, tmp_path, ["v1.mp4", "v2.mp4"], "video,caption\nv1,one\nv2,three\nv1,two\n")
    workspace.import_("d", hdf5(tmp_path / "t.h5", {"v1": TABLE[0], "v2": [7, 8, 9]}), modality="sentence")
    found = {text: rows.values.tolist() for text, rows in stored(workspace, "text/t").items()}
    assert found == {"one": [[0, 1, 2]], "two": [[3, 4, 5]], "three": [[7, 8, 9]]}
    for arrays, message in [
        ({"v1": TABLE[0]}, "such as 'three'"),
        ({"v1": TABLE[0, :1]}, "1 arrays for the 2 captions"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.import_("d", hdf5(tmp_path / "t.h5", arrays), modality="sentence")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((2, 4)), "width 4 where most have 3 in bad"),
        (np.array([[1, 2, np.nan]]), "NaN or infinite values in bad"),
        (np.full((1, 3), 1e12), "1e.12 in bad but only 5 in 007"),
        (np.full((1, 3), 1e-9), "only 1e-09 in bad"),
        (np.ones((2, 2, 3)), r"shape \(2, 2, 3\) .* in bad"),
        (np.array(["text"]), "no numbers in bad"),
        (np.array([{"a": 1}], object), "bad.npy cannot be read .it holds Python objects"),
    ],
)
def test_a_bad_array_is_named_and_nothing_is_left(workspace, tmp_path, monkeypatch, bad, message):
    monkeypatch.setattr("teachtext.store.writer.SEGMENT_BYTES", 1)
    with pytest.raises(InputError, match=message):
        workspace.import_("d", npy_folder(tmp_path / "f", {**VALUES, "bad": bad}))
    assert files_in(workspace.path) == {}


def test_wrong_sources_and_options_change_nothing(workspace, tmp_path):
    with_videos(workspace, tmp_path, ["v1.mp4"])
    extracted = Spec(family="f", version=1, modality="picture", checkpoint=Checkpoint(location="m", revision="r"))
    workspace.datasets.pin("d", "experts/siglip", extracted)
    good, before = hdf5(tmp_path / "a.h5", VALUES), files_in(workspace.path)
    write(tmp_path, ["broken.h5", "broken.npz", "a.bin"])
    for source, options, message in [
        (tmp_path / "absent.h5", {}, "no file or folder"),
        (tmp_path / "broken.h5", {}, "cannot be read"),
        (tmp_path / "broken.npz", {}, "cannot be read"),
        (tmp_path / "a.bin", {}, "no known kind"),
        (hdf5(tmp_path / "b.h5", {"x": [1.0]}), {}, "The ids are x, and the videos are v1.mp4"),
        (hdf5(tmp_path / "c.h5", {"v1": [1.0], "v1.mp4": [2.0]}), {}, "both mean"),
        (hdf5(tmp_path / "d.h5", {"v1": np.nan}), {}, "no rows for any video"),
        (hdf5(tmp_path / "e.h5", renamed("{}/a") | renamed("{}/b")), {}, "holds a, b. Choose one with --key"),
        (hdf5(tmp_path / "f.h5", {"ids": ["v1"], "x": TABLE}), {}, "one row for each id"),
        (good, {"name": "siglip"}, "already has experts/siglip"),
        (good, {"modality": "smell"}, "no modality"),
        (good, {"modality": "tokens"}, "has none"),
        (good, {"only": "a"}, "takes no --only"),
        (good, {"rate": "fast"}, "--rate is 'fast'"),
        (good, {"rate": np.nan}, "--rate is nan"),
        (good, {"name": 3}, "--name is 3"),
        (good, {"ids": ["v1"]}, "Expected str"),
        (good, {"only": 3}, "Expected str"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.import_("d", source, **options)
    assert files_in(workspace.path) == before


@pytest.mark.parametrize("to", ["out.h5", "out"])
def test_export_then_import_gives_the_same_values_and_times(workspace, tmp_path, to):
    names = ["a/clip.mp4", "b/clip.mp4", "100%25 é.mp4", "silent.mp4", "failed.mp4"]
    dataset = with_videos(workspace, tmp_path, names, "video,caption\na/clip,one/two\nb/clip,犬\n")
    keys, chance = {video.name: video.key for video in dataset.videos}, np.random.default_rng(0)
    rows = [Rows(chance.normal(size=(count, 4)), chance.uniform(0, 3600, count)) for count in (1, 5, 20_000)]
    sound, words = (
        Spec(family="f", version=1, modality=modality, checkpoint=Checkpoint(location="m", revision="r"))
        for modality in ("sound", "tokens")
    )
    items = {keys[name]: own for name, own in zip(names[:4], [*rows, ABSENT], strict=True)}
    workspace.cache.write(sound, items, {keys["failed.mp4"]: "broken"})
    workspace.cache.write(words, {text_key(text): Rows(chance.normal(size=(3, 4))) for text in dataset.texts})
    workspace.datasets.pin("d", "experts/x", sound)
    workspace.datasets.pin("d", "text/x", words)

    report = workspace.export("d", feature="x", to=tmp_path / to)
    assert (report["exported"], report["absent"], report["left_out"]) == (3, 1, ["failed.mp4"])
    workspace.export("d", feature="text/x", to=tmp_path / "text" / to)
    workspace.import_("copy", tmp_path / to, captions=tmp_path / "c.csv")
    workspace.import_("copy", tmp_path / "text" / to)
    for label, spec in workspace.datasets.pins("d").labelled().items():
        np.testing.assert_equal(stored(workspace, label, "copy"), stored(workspace, label))
        assert workspace.datasets.pins("copy").labelled()[label].modality == spec.modality
    with pytest.raises(InputError, match="exists already"):
        workspace.export("d", feature="x", to=tmp_path / to)


@pytest.mark.parametrize("to", ["out.h5", "out"])
def test_an_id_that_is_no_safe_path_stays_inside_the_export(workspace, tmp_path, to):
    workspace.import_("d", pickled(tmp_path / "x.pkl", {"../../up": [1.0], "/data/v": [2.0], ".hidden": [3.0]}))
    workspace.export("d", feature="x", to=tmp_path / "exports" / to)
    workspace.import_("copy", tmp_path / "exports" / to)
    np.testing.assert_equal(stored(workspace, "experts/x", "copy"), stored(workspace, "experts/x"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["exports", "workspace", "x.pkl"]


def test_the_commands_print_a_table_or_json_or_one_message(tmp_path):
    def run(command, *arguments):
        return CliRunner().invoke(command, [*map(str, arguments), "--workspace", str(tmp_path / "workspace")])

    shown = run(import_, "d", hdf5(tmp_path / "rgb.h5", VALUES), "--modality", "picture").stdout
    assert shown.splitlines()[-1].split() == ["experts/rgb", "picture", "3", "3", "0"]
    assert json.loads(run(export, "d", "--feature", "rgb", "--to", tmp_path / "a", "--json").stdout)["exported"] == 3
    np.testing.assert_equal(np.load(tmp_path / "a/007.npy"), VALUES["007"])
    assert "3 items" in run(export, "d", "--feature", "rgb", "--to", tmp_path / "b.h5").stdout
    refused = run(export, "d", "--feature", "flow", "--to", tmp_path / "c")
    assert (refused.exit_code, "Use one of: experts/rgb" in refused.stderr) == (1, True)


def test_videos_of_one_name_in_several_folders_are_not_taken_for_features(workspace, tmp_path):
    ids = [f"{folder}/{number}.mp4" for folder in ("cats", "dogs") for number in range(2)]
    workspace.import_("d", hdf5(tmp_path / "a.h5", dict.fromkeys(ids, TABLE[0])))
    assert sorted(video.name for video in workspace.datasets.load("d").videos) == ids


def test_import_prints_each_split_s_size_and_origin(workspace, tmp_path):
    write(tmp_path, {"c.csv": "video,caption,split\n007,a,train\nv1,b,train\nv2,c,test\n"})
    arguments = ["d", hdf5(tmp_path / "x.h5", VALUES), "--captions", tmp_path / "c.csv", "--workspace", workspace.path]
    shown = CliRunner().invoke(import_, list(map(str, arguments))).stdout
    assert ["train", "2", "2", "stated"] in [line.split() for line in shown.splitlines()]
