import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from teachtext.base.errors import InputError, LeakError
from teachtext.base.files import text_key
from teachtext.batches.tensors import Ragged
from teachtext.cli import main
from teachtext.datasets.dataset import Caption, Clip, Video
from teachtext.evaluate.bootstrap import paired_bootstrap
from teachtext.experiments import recipes
from teachtext.experiments.sweep import read_sweep
from teachtext.store.segment import Rows
from teachtext.train import loop
from teachtext.train.config import Config
from tests.synthetic import QUICK, TEXTS, fill, resplit, spec

CHANCE = 22
LEARN = {**QUICK, "epochs": 12, "learning_rate": 0.01}
MMT = {"model": "mmt", "layers": 1, "video_tokens": 3}


@pytest.fixture
def toy(workspace):
    return fill(workspace)


def cli(workspace, *arguments):
    result = CliRunner().invoke(main, [*arguments, "--workspace", str(workspace.path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_default_model_is_aligned_wherever_the_features_admit_it(workspace, toy):
    choices = {"a": {}, "b": {"text": "words"}, "c": {"experts": "move"}, "d": {"text": "words,look"}}
    models = [workspace.train("toy", name=name, epochs=1, **own)["model"] for name, own in choices.items()]
    assert models == ["aligned", "ce+", "ce+", "aligned"]


def test_an_aligned_model_that_only_gets_worse_keeps_its_untrained_state(workspace, toy):
    summary = workspace.train("toy", name="run", epochs=2, learning_rate=1e4, weight_decay=0)
    assert (summary["best_epoch"], summary["epochs"]) == (0, 2)
    assert workspace.evaluate("run", split="val", qb_norm=False)[0]["t2v"] == summary["val"]


@pytest.mark.parametrize(
    "options",
    [
        *({"distill_loss": name, "text": "words"} for name in ("kl", "huber", "relational", "pdist", "rank-k")),
        {"text": "words,pieces", "aggregate": "max"},
        {**MMT, "text": "words", "teacher_model": "moee", "teachers": "words"},
        {"model": "aligned", "learning_rate": 1e-3},
    ],
)
def test_students_learn_from_teachers_of_any_family(workspace, toy, options):
    workspace.train("toy", name="mmt", text="pieces", **{**LEARN, **MMT, "epochs": 6})
    workspace.distill("toy", name="student", **{"teachers": "mmt,zero-shot", **LEARN, **options})
    assert workspace.evaluate("student")[0]["t2v"]["geomean"] > 3 * CHANCE


@pytest.mark.parametrize("options", [{"model": "moee"}, MMT, {"model": "aligned"}])
def test_the_order_of_experts_and_the_evaluation_batch_change_no_score(workspace, toy, options, monkeypatch):
    for name, experts in (("a", "look,move,hear"), ("b", "hear,move,look")):
        workspace.train("toy", name=name, experts=experts, **{**QUICK, **options})
    (first,) = workspace.evaluate("a")
    monkeypatch.setattr(Ragged, "batch_size", 1)
    (second,) = workspace.evaluate("b")
    assert (first["t2v"], first["v2t"]) == (second["t2v"], second["v2t"])


def test_teachvideo_gives_the_teachers_experts_that_the_student_does_without(workspace, toy):
    options = {"text": "words", "teachers": "words", "experts": "move", "teacher_experts": "move,look,hear"}
    (teacher,) = workspace.distill("toy", name="student", **options, **QUICK)["teachers"]
    assert len(workspace.runs.finished(teacher).architecture.inputs.experts) == 3
    assert list(workspace.runs.finished("student").architecture.inputs.pins.experts) == ["move"]


def test_denoising_drops_wrong_captions_and_keeps_one_for_each_video(workspace, toy):
    workspace.train("toy", name="teacher", text="pieces", **LEARN)
    wrong = Caption("0.mp4", '=HYPERLINK("x"), not of 0')
    for name, (modality, _) in TEXTS.items():
        ((_, rows),) = workspace.cache.open(spec(name, modality)).read([text_key("caption 0 of 0.mp4")])
        workspace.cache.write(spec(name, modality), {text_key(wrong.text): Rows(-rows.values)})
    workspace.datasets.save(replace(toy, captions=[*toy.captions, wrong]))
    workspace.train("toy", name="ignorant", text="words", **{**QUICK, "learning_rate": 1e-9})
    workspace.distill("toy", name="strict", teachers="ignorant", denoise=1, **QUICK)
    workspace.distill("toy", name="mild", teachers="teacher,zero-shot", denoise=20, **QUICK)
    strict, mild = (workspace.runs.finished(name) for name in ("strict", "mild"))
    assert [own["caption"] for own in mild.dropped()] == [wrong.text]
    assert list(csv.reader(io.StringIO(mild.dropped_path.read_text())))[1][:2] == ["0.mp4", f"'{wrong.text}"]
    dropped = {own["caption"] for own in strict.dropped()}
    assert len(dropped) > 90
    assert {own.video for own in toy.captions if own.text not in dropped} == {own.name for own in toy.videos}


def test_every_recipe_is_a_valid_configuration():
    names = [name for benchmark in recipes.benchmarks() for name in recipes.recipe_names(benchmark)]
    values = {name: Config.of(recipes.recipe_named(name).options, student=True).values() for name in names}
    paper = values["msrvtt/tt-ce+"]
    assert [paper[name] for name in ("margin", "text_clusters", "max_rows", "denoise")] == [
        0.0938,
        28,
        (29, 32, 49),
        40,
    ]
    assert (len(names), values["msrvtt-1ka/tt-ce+"]["denoise"], values["msrvtt-1ka/moee"]["margin"]) == (70, 0, 0.1264)
    assert all(f"{own}/{model}" in names for own in recipes.benchmarks() for model in recipes._benchmark(own).published)


def test_a_recipe_yields_to_options(workspace, toy):
    summary = workspace.train("toy", name="run", recipe="didemo/tt-ce", epochs=1, width=8, expert_clusters=2)
    used = workspace.runs.finished("run").options
    assert (used["epochs"], used["margin"], used["optimizer"], len(summary["teachers"])) == (1, 0.1664, "ranger", 3)


SWEEP = """
dataset = "toy"
seeds = 2
model = "moee"
epochs = 2
text-clusters = 2

[runs.base]
vary.text = ["words", "pieces"]

[runs.student]
text = "words"
teachers = ["words", "base-pieces"]
vary = { distill-weight = [0.5, 2] }
"""


def test_a_sweep_shares_teachers_and_skips_finished_runs(workspace, toy, tmp_path, monkeypatch):
    (file := tmp_path / "sweep.toml").write_text(SWEEP)
    first = json.loads(cli(workspace, "sweep", str(file), "--json"))
    stems = ["base-words", "base-pieces", "student-distill-weight=0.5", "student-distill-weight=2"]
    assert [own["run"] for own in first] == [f"{stem}-seed{seed}" for stem in stems for seed in (0, 1)]
    assert sorted(first[-1]["teachers"]) == ["base-pieces-seed1", "base-words-seed1"]
    assert len(workspace.runs.names()) == 8
    monkeypatch.setattr(loop, "train", pytest.fail)
    assert workspace.sweep(file) == first
    assert [own["series"]["name"] for own in workspace.evaluate(stems)[::2]] == stems


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SWEEP + "[runs.late]\nepoch = 3", "no training option 'epoch'"),
        (SWEEP + "[runs.late]\ntext = 'gpt2'", "has no text/gpt2"),
        (SWEEP + "[runs.late]\ntext = 3", "not a list of names"),
        (SWEEP + "[runs.late]\nvary.loss = 'infonce'", "not a list of values"),
        (SWEEP + "[runs.base-words]", "Two runs have the name"),
        ("epochs = 1", "names no dataset"),
        ("epochs 1", "not valid TOML"),
        (f"[vary]\nseed = {list(range(200))}\nepochs = {list(range(200))}", "more than 10000 runs"),
    ],
    ids=range(8),
)
def test_a_wrong_sweep_trains_nothing(workspace, toy, tmp_path, text, message):
    (file := tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(Exception, match=message):
        workspace.sweep(file)
    assert workspace.runs.names() == []


def test_the_committed_sweep_is_readable(request):
    dataset, runs = read_sweep(request.config.rootpath / "benchmarks/msrvtt-700.toml")
    assert dataset == "msrvtt-700"
    assert len({name for name, _ in runs}) == len(runs) > 10


def test_a_run_hides_no_series_of_the_same_name(workspace, toy):
    workspace.train("toy", name="base", **QUICK)
    workspace.train("toy", name="base", seeds=2, **QUICK)
    results = workspace.evaluate("base", against="base")
    assert [own["series"]["runs"] for own in results] == [["base-seed0", "base-seed1"]] * 2 + [["base"]]
    assert [own["difference"] is None for own in results] == [True, True, False]


def test_evaluate_joins_seeds_and_writes_every_format(workspace, toy, tmp_path):
    workspace.train("toy", name="a_b", seeds=3, **QUICK)
    workspace.train("toy", name="other", text="words", **QUICK)
    *seeds, other = results = workspace.evaluate("a_b", "other", against="other", ranks=tmp_path / "ranks.csv")
    values = [own["t2v"]["R@1"] for own in seeds]
    assert seeds[0]["series"]["t2v"]["R@1"] == {"mean": np.mean(values), "deviation": np.std(values, ddof=1)}
    assert seeds[0]["difference"]["R@1"]["value"] == pytest.approx(np.mean(values) - other["t2v"]["R@1"])
    assert other["difference"] is None
    ranks = list(csv.DictReader(io.StringIO((tmp_path / "ranks.csv").read_text())))
    assert np.mean([float(own["rank"]) for own in ranks[-60:]]) == pytest.approx(other["t2v"]["MnR"])

    shown = {
        own: cli(workspace, "evaluate", "a_b", "other", "--format", own)
        for own in ("table", "markdown", "latex", "csv")
    }
    cell = f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"
    assert cell in shown["table"]
    shown = {style: re.sub(" +", " ", text) for style, text in shown.items()}
    assert rf"| a\_b | 3 | 20 | {cell} |" in shown["markdown"]
    assert rf"a\_b & 3 & 20 & {cell} &".replace("±", r"$\pm$") in re.sub(r"\\textbf{(.*?)}", r"\1", shown["latex"])
    rows = list(csv.DictReader(io.StringIO(shown["csv"])))
    assert [own["run"] for own in rows] == ["a_b", "other", "(zero-shot)"] * 2
    assert float(rows[2]["R@1"]) == results[0]["zero_shot"]["t2v"]["R@1"]
    assert json.loads(cli(workspace, "evaluate", "other", "--format", "json")) == workspace.evaluate("other")


@pytest.mark.parametrize("content", ["video,caption\n", "\nvideo,caption\n"])
def test_ranks_never_replace_another_file(workspace, toy, tmp_path, content):
    workspace.train("toy", name="run", model="zero-shot")
    (captions := tmp_path / "captions.csv").write_text(content)
    with pytest.raises(InputError, match="not a file of ranks"):
        workspace.evaluate("run", ranks=captions)


def test_the_interval_is_that_of_a_plain_paired_bootstrap_over_videos(toy):
    random = np.random.default_rng(1)
    clips = [Clip(Video(str(index), "k"), captions=("c",) * int(random.integers(1, 9))) for index in range(80)]
    hard = random.integers(1, 9, len(clips))  # Shared by a video's captions and by both runs.
    sides = [
        [own + random.integers(0, n, len(clip.captions)) for clip, own in zip(clips, hard, strict=True)] for n in (2, 4)
    ]
    names = [clip.video.name.zfill(2) for clip in clips for _ in clip.captions]
    found = paired_bootstrap(*([np.concatenate(own)] for own in sides), names)["R@5"]

    def difference(videos):
        ours, theirs = (100 * np.mean(np.concatenate([own[index] for index in videos]) <= 5) for own in sides)
        return ours - theirs

    low, high = np.percentile([difference(random.integers(80, size=80)) for _ in range(2000)], [2.5, 97.5])
    assert found["value"] == pytest.approx(difference(range(80)))
    assert (found["low"], found["high"]) == pytest.approx((low, high), abs=0.06 * (high - low))


def test_the_guard_follows_a_chain_of_teachers(workspace, toy):
    resplit(workspace, toy, "untested", {"train": "", "val": "val", "test": "train"})
    resplit(workspace, toy, "swapped", {"train": "test", "val": "val", "test": "train"})
    workspace.train("toy", name="first", **QUICK)
    workspace.distill("untested", name="second", teachers="first", **QUICK)
    workspace.distill("untested", name="third", teachers="second", denoise=5, distill_weight=0, **QUICK)
    with pytest.raises(LeakError):
        workspace.evaluate("third", dataset="swapped")


def test_a_sweep_whose_later_run_is_an_earlier_student_s_teacher_can_run_again(workspace, toy, tmp_path):
    head = 'dataset = "toy"\nmodel = "moee"\ntext = "words"\nepochs = 1\n'
    (file := tmp_path / "sweep.toml").write_text(head + '[runs.student]\nteachers = ["words"]\n[runs.base]')
    assert workspace.sweep(file) == workspace.sweep(file)


def test_options_that_would_change_nothing_are_named(workspace, toy, caplog):
    workspace.train("toy", name="words", epochs=1, margin=0.5, shift=False)
    assert "--margin has no effect with --loss infonce" in caplog.text
    assert "--shift has no effect with --model aligned" in caplog.text
    with pytest.raises(InputError, match="these are runs or zero-shot: words"):
        workspace.distill("toy", name="student", teachers="words", teacher_experts="move")


def test_the_relational_loss_reaches_the_aligned_model(workspace, toy):
    workspace.train("toy", name="plain", epochs=2, keep_best=False)
    workspace.distill("toy", name="taught", epochs=2, keep_best=False, teachers="zero-shot", distill_loss="relational")
    assert len({workspace.runs.finished(name).weights_path.read_bytes() for name in ("plain", "taught")}) == 2


def test_validation_never_holds_a_test_video_or_one_that_trained_a_teacher(workspace, toy):
    copy = toy.videos[-1]._replace(name="copy.mp4", split="val")
    captions = [*toy.captions, Caption("copy.mp4", toy.captions[-1].text)]
    workspace.datasets.save(replace(toy, videos=[*toy.videos, copy], captions=captions))
    workspace.train("toy", name="run", **QUICK)
    assert workspace.evaluate("run")[0]["videos"] == 20
    resplit(workspace, toy, "moved", {"train": "val", "val": "train", "test": "test"})
    with pytest.raises(LeakError, match="has seen 60 val videos"):
        workspace.distill("moved", name="student", teachers="run", **QUICK)
