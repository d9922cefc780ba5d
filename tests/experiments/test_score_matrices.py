"""Score matrices as files, the files of ranks, dual softmax, and LaTeX."""

import csv
import io
import re

import numpy as np
import pytest
import torch

from teachtext.base.errors import InputError
from teachtext.cli.latex import latex_table
from teachtext.cli.results import FORMATS, show_evaluation
from teachtext.evaluate import matrix
from teachtext.report.table import Figure
from tests.synthetic import fill


def plain_ranks(scores, truth, for_videos=None):
    def place(rivals, own):
        return 1 + (rivals > own).sum() + (rivals == own).sum() / 2

    for_videos = scores if for_videos is None else for_videos
    t2v = [place(np.delete(row, own), row[own]) for row, own in zip(scores, truth, strict=True)]
    v2t = [place(for_videos[truth != own, own], for_videos[truth == own, own].max()) for own in np.unique(truth)]
    return t2v, v2t


def assert_has_ranks(result, t2v, v2t):
    assert (result["t2v"]["MnR"], result["v2t"]["MnR"]) == pytest.approx((np.mean(t2v), np.mean(v2t)))


def lines_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(matrix, "SCORES_HELD", 100)


@pytest.mark.parametrize("seed", range(3))
def test_a_matrix_from_elsewhere_gets_the_plain_ranks_and_best_results(workspace, tmp_path, small_blocks, seed):
    """Its rows are in any order, it has ties, and some videos have no caption."""
    random = np.random.default_rng(seed)
    scores, truth = random.integers(0, 30, (50, 25)), random.integers(0, 22, 50)
    np.save(tmp_path / "s.npy", 1 + 1e-12 * scores)  # All equal in float32.
    np.savetxt(tmp_path / "truth.txt", truth, "%d")
    files = {"ranks": tmp_path / "t.csv", "video_ranks": tmp_path / "v.csv"}
    [result] = workspace.evaluate(tmp_path / "s.npy", truth=tmp_path / "truth.txt", top=3, **files)
    t2v, v2t = plain_ranks(scores, truth)
    assert_has_ranks(result, t2v, v2t)
    for line in lines_of(files["ranks"]):
        row = int(line["caption"])
        assert float(line["rank"]) == t2v[row]
        assert [scores[row, int(line[f"top{k}"])] for k in (1, 2, 3)] == sorted(scores[row])[:-4:-1]
    assert [float(line["rank"]) for line in lines_of(files["video_ranks"])] == v2t
    for line in lines_of(files["video_ranks"]):
        column = scores[:, int(line["video"])]
        assert [column[int(line[f"top{k}"])] for k in (1, 2, 3)] == sorted(column)[:-4:-1]


def test_a_saved_matrix_scores_as_its_run_and_is_paired_with_it(workspace, tmp_path):
    fill(workspace, hub=3)
    workspace.train("toy", name="run", model="zero-shot", qb_norm=True, seeds=2)
    runs = workspace.evaluate("run", save_scores=tmp_path, ranks=tmp_path / "ranks.csv")
    assert runs[0]["qb_norm"]
    assert list(lines_of(tmp_path / "ranks.csv")[0])[:6] == ["run", "video", "start", "end", "caption", "rank"]
    files = sorted(tmp_path.glob("*.npz"))
    assert [file.name for file in files] == ["run-seed0.npz", "run-seed1.npz"]
    saved = workspace.evaluate("run", *files, save_scores=tmp_path, ranks=tmp_path / "ranks.csv")[-1]
    assert all(saved[key] == runs[0][key] for key in ("t2v", "v2t", "qb_norm", "dataset", "videos"))
    assert saved["series"]["name"] == str(tmp_path / "run.npz")
    assert saved["difference"]["geomean"] == {"value": 0, "low": 0, "high": 0}
    [plain, again, *_] = workspace.evaluate(files[0], "run", qb_norm=False)
    assert plain["t2v"] == again["t2v"] != saved["t2v"]

    np.savez(files[0], mine=np.ones(3))
    with pytest.raises(InputError, match="evaluate did not write it"):
        workspace.evaluate("run", save_scores=tmp_path)


def test_dual_softmax_follows_its_formula_and_is_marked_everywhere(workspace, tmp_path, small_blocks):
    fill(workspace)
    workspace.train("toy", name="run", model="zero-shot")
    results = workspace.evaluate("run", dual_softmax=True, save_scores=tmp_path, ranks=tmp_path / "ranks.csv")
    with np.load(tmp_path / "run.npz") as saved:
        logits, truth = 100 * torch.tensor(saved["scores"]).double(), saved["truth"]
    t2v, v2t = ((logits * logits.softmax(dim=dim)).numpy() for dim in (0, 1))
    for result in (results[0], results[0]["zero_shot"], *workspace.evaluate(tmp_path / "run.npz", dual_softmax=True)):
        assert_has_ranks(result, *plain_ranks(t2v, truth, v2t))
        assert (result["dual_softmax"], result["saw_test_queries"]) == (100, True)
    assert lines_of(tmp_path / "ranks.csv")[0]["saw_test_queries"] == "True"
    for style in FORMATS:
        shown = show_evaluation(results, style)
        if style == "csv":
            assert {line["saw_test_queries"] for line in csv.DictReader(io.StringIO(shown))} == {"True"}
        else:
            assert len(re.findall("^[^%\n]*has seen the test queries", shown, re.MULTILINE)) == 2
            assert len(re.findall(r"run (†|\$\\dagger)", shown)) == 2
    assert "seen the test" not in show_evaluation(workspace.evaluate("run"))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"scores": np.ones((3, 2))}, {}, "--truth FILE"),
        ({"scores": np.full((2, 2), np.nan)}, {}, "NaN"),
        ({"scores": np.ones((2, 2)), "truth": [1, 2]}, {}, "from 0 to 1"),
        ({"scores": np.ones((2, 3)), "truth": [0, 1, 1]}, {}, "a row for each query"),
        ({"a": np.ones((2, 2)), "b": [0, 1]}, {}, "under the name scores"),
        ({"scores": 30 * np.eye(2)}, {"dual_softmax": True}, "--dual-scale"),
    ],
)
def test_a_matrix_that_cannot_be_scored_is_explained(workspace, tmp_path, arrays, options, message):
    np.savez(tmp_path / "s.npz", **arrays)
    with pytest.raises(InputError, match=message):
        workspace.evaluate(tmp_path / "s.npz", **options)


def test_latex_has_rules_the_best_in_bold_and_names_as_text():
    body = [["[a]_%", Figure("30.0 ± 9.0"), Figure("4.0")], ["b", Figure("31.0"), Figure("4.0")]]
    body.append(["c", "", Figure("5.0")])
    assert latex_table(["run", "R@1", "MdR"], body).split("\n") == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"run & R@1 & MdR \\",
        r"\midrule",
        r"{}[a]\_\% & 30.0 $\pm$ 9.0 & \textbf{4.0} \\",
        r"b & \textbf{31.0} & \textbf{4.0} \\",
        r"c &  & 5.0 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
