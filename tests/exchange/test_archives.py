"""Archives built to the layout that Collaborative Experts and TeachText publish."""

import io
import os
import pickle
import tarfile

import numpy as np
import pytest

from teachtext.base.errors import InputError, LeakError
from teachtext.datasets.scan import scan
from teachtext.store.segment import Rows
from teachtext.workspace import Workspace
from tests.datasets.files import write
from tests.exchange.stored import files_in, stored

PICTURE = "aggregated_imagenet_25fps_256px_stride1_offset0/senet154-avg.pickle"
MOTION = "aggregated_r2p1d_30fps_256px_stride32_offset0_inner_stride1/r2p1d-ig65m-kinetics-avg.pickle"
AUDIO = "aggregated_audio_feats/Audio_MSRVTT_new.pickle"
W2V = "aggregated_text_feats/w2v.pkl"
IDS = [f"video{index}" for index in range(160)]


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def content():
    """Each video shows two things, which its captions name."""
    chance = np.random.default_rng(0)
    pairs = chance.permutation([(first, 13 + second) for first in range(13) for second in range(13)])
    things = dict(zip(IDS, pairs, strict=False))
    looks, words = chance.normal(size=(26, 24)), chance.normal(size=(26, 16)).astype("f4")
    return {
        PICTURE: {video: looks[own].sum(0, keepdims=True) for video, own in things.items()},
        MOTION: {video: looks[own].sum(0)[:12] for video, own in things.items()},
        AUDIO: {video: chance.normal(size=(3, 8)) if index % 4 else np.nan for index, video in enumerate(IDS[:-1])},
        W2V: {video: [words[own], words[own[::-1]]] for video, own in things.items()},
        "aggregated_text_feats/gpt2-xl-finetuned.pkl": {video: [-words[own]] * 2 for video, own in things.items()},
        "raw-captions.pkl": {video: [[f"w{a}", f"w{b}"], [f"w{b}", f"w{a}"]] for video, (a, b) in things.items()},
        "jsfusion_val_caption_idx.pkl": dict.fromkeys(IDS[-10:], 1),
        "teachers/train-full-ce-refined-text-w2v.pkl": {},
        "train_list_full.txt": IDS[:120],
        "val_list_full.txt": IDS[120:130],
        "test_list_full.txt": IDS[130:],
        "train_list_jsfusion.txt": IDS[:-10],
        "val_list_jsfusion.txt": IDS[-10:],
    }


def unpacked(tmp_path, content, name="MSRVTT"):
    files = {
        own: "\n".join(value) if own.endswith(".txt") else pickle.dumps(value, 3) for own, value in content.items()
    }
    write(tmp_path / f"data/{name}/high-quality/structured-symlinks", files)
    return tmp_path / "data"


def packed(tmp_path, content, *members):
    with tarfile.open(tmp_path / "experts.tar.gz", "w:gz") as tar:
        tar.add(unpacked(tmp_path, content), "data")
        for member in members:
            tar.addfile(member, io.BytesIO())
    return tmp_path / "experts.tar.gz"


def test_an_archive_imports_trains_and_evaluates_with_no_video(workspace, tmp_path, content):
    report = workspace.import_("d", packed(tmp_path, content))
    assert {label: (own["modality"], own["width"], own["absent"]) for label, own in report["features"].items()} == {
        "experts/audio": ("sound", 8, 41),
        "experts/senet154": ("picture", 24, 0),
        "experts/r2p1d-ig65m-kinetics": ("motion", 12, 0),
        "text/gpt2-xl-finetune": ("tokens", 16, 0),
        "text/w2v": ("tokens", 16, 0),
    }
    assert report["features"]["experts/audio"]["missing"] == ["video159"]
    assert not list(workspace.path.rglob(".tmp-*"))
    assert workspace.extract("d")["features"]["text/w2v"]["cached"] == 310

    options = {"text": "w2v", "model": "moee", "epochs": 12, "batch_size": 30}
    workspace.train("d", name="run", **options)
    [result] = workspace.evaluate("run")
    assert (result["videos"], result["queries"]) == (30, 60)
    assert result["t2v"]["R@1"] > 30  # Chance is 3.3.

    workspace.import_("1ka", tmp_path / "data", benchmark="msrvtt-1ka")
    workspace.train("1ka", name="saw-more", **options | {"epochs": 1})
    with pytest.raises(LeakError):
        workspace.evaluate("saw-more", dataset="d")


def test_packed_or_not_and_under_any_protocol_the_features_are_stored_once(workspace, tmp_path, content):
    workspace.import_("d", packed(tmp_path, content))
    before = files_in(workspace.cache.root)
    workspace.import_("1ka", tmp_path / "data", benchmark="msrvtt-1ka")
    assert files_in(workspace.cache.root) == before
    clips = {clip.video.name: clip for clip in workspace.datasets.load("1ka").clips("test")}
    query = " ".join(content["raw-captions.pkl"]["video155"][1])
    assert (len(clips), clips["video155"].captions) == (10, (query,))
    np.testing.assert_equal(
        stored(workspace, "text/w2v", "1ka")[query].values, content[W2V]["video155"][1].astype("f2")
    )
    np.testing.assert_equal(stored(workspace, "experts/audio")["video1"], Rows(content[AUDIO]["video1"].astype("f2")))


def test_a_paragraph_stacks_its_sentences_rows(workspace, tmp_path, content):
    lists = {
        f"{split}_list.txt": [f"{v}.m4v" for v in content[f"{split}_list_full.txt"]]
        for split in ("train", "val", "test")
    }
    workspace.import_("d", unpacked(tmp_path, content | lists, "DiDeMo"), only="w2v,senet154")
    first = workspace.datasets.load("d").clips("train")[0]
    assert first.captions == ("\n".join(map(" ".join, content["raw-captions.pkl"]["video0"])),)
    expected = np.vstack(content[W2V]["video0"]).astype("f2")
    np.testing.assert_equal(stored(workspace, "text/w2v")[first.captions[0]].values, expected)
    assert list(workspace.datasets.pins("d").labelled()) == ["experts/senet154", "text/w2v"]


def test_older_text_features_come_in_parts_and_under_other_keys(workspace, tmp_path, content):
    lists = {f"{split}_list.txt": content[f"{split}_list_full.txt"] for split in ("train", "val", "test")}
    older = {
        f"aggregated_text_feats/openai-caption-{name.partition('_')[0]}.pkl": {f"x{v}": content[W2V][v] for v in videos}
        for name, videos in lists.items()
    }
    older["dict_youtube_mapping.pkl"] = {video: f"x{video}" for video in IDS}
    workspace.import_("d", unpacked(tmp_path, content | lists | older, "MSVD"))
    np.testing.assert_equal(stored(workspace, "text/openai"), stored(workspace, "text/w2v"))


@pytest.mark.parametrize("own_captions", [False, True])
def test_a_dataset_with_videos_keeps_its_captions_or_gets_the_archives(workspace, tmp_path, content, own_captions):
    text = " ".join(content["raw-captions.pkl"]["video1"][0])
    videos, captions = write(tmp_path / "videos", ["video1.mp4", "video140.mp4"]), None
    if own_captions:
        text = f"{text.upper()}."
        captions = write(tmp_path, {"c.csv": f"video,caption\nvideo1,{text}"}) / "c.csv"
    workspace.datasets.save(scan("d", videos, captions, None, tmp_path / "hashes").dataset)
    workspace.import_("d", unpacked(tmp_path, content))
    dataset = workspace.datasets.load("d")
    assert (len(dataset.captions), dataset.source.get("missing")) == ((1, None) if own_captions else (4, "29"))
    np.testing.assert_equal(stored(workspace, "text/w2v")[text].values, content[W2V]["video1"][0].astype("f2"))
    assert list(stored(workspace, "experts/senet154")) == ["video1.mp4", "video140.mp4"]
    assert scan("d", None, None, dataset, tmp_path / "hashes").dataset == dataset


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda files: files[W2V].update(video7=MakesAFolder()), {}, r"experts.tar.gz/data/.*w2v.pkl .* not allowed"),
        (lambda files: files[W2V]["video7"].pop(), {}, "1 arrays for the 2 captions of video7"),
        (lambda files: files[W2V].pop("video7"), {}, "w2v has nothing for 2 of the 310 captions"),
        (lambda files: files[MOTION].update(video7=np.ones(5)), {}, "width 5 where most have 12 in video7"),
        (lambda files: files.pop("test_list_full.txt"), {}, "test_list_full.txt"),
        (lambda files: files.pop("raw-captions.pkl"), {"benchmark": "msrvtt"}, "raw-captions.pkl"),
        (lambda files: files.pop("jsfusion_val_caption_idx.pkl"), {"benchmark": "msrvtt-1ka"}, "caption_idx.pkl"),
        (lambda files: None, {"only": ["ocr"]}, "no feature ocr"),
    ],
)
def test_a_failed_import_leaves_nothing(workspace, tmp_path, monkeypatch, content, change, options, message):
    monkeypatch.chdir(tmp_path)
    change(content)
    with pytest.raises(InputError, match=message):
        workspace.import_("d", packed(tmp_path, content), **options)
    assert files_in(workspace.path) == {}
    assert not (tmp_path / "ran").exists()


def test_an_archive_that_is_cut_short_is_refused(workspace, tmp_path, content):
    path = packed(tmp_path, content)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match="downloaded whole"):
        workspace.import_("d", path)
    assert files_in(workspace.path) == {}


def test_members_stay_inside_the_archive(workspace, tmp_path, content):
    link = tarfile.TarInfo("data/aggregated_speech/speech-w2v.pickle")
    link.type, link.linkname = tarfile.LNKTYPE, f"data/MSRVTT/high-quality/structured-symlinks/{AUDIO}"
    outside = [tarfile.TarInfo(name) for name in ("../../../../escaped.txt", f"{tmp_path}/escaped.txt")]
    workspace.import_("d", packed(tmp_path, content, link, *outside))
    np.testing.assert_equal(stored(workspace, "experts/speech"), stored(workspace, "experts/audio"))
    assert not list(tmp_path.rglob("escaped.txt"))

    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / link.linkname)
    with pytest.raises(InputError, match="cannot be unpacked"):
        workspace.import_("d", packed(tmp_path, content, link))
