"""What the API returns is what its TypedDicts declare."""

import json

import msgspec
import numpy as np

from teachtext.base import results
from tests import plain


def assert_is(kind, result):
    """Converting refuses a missing key or a wrong type, and drops a key that is not declared."""
    assert msgspec.convert(result, kind) == result
    assert json.loads(json.dumps(result)) == result


def test_the_results_of_stage_one(workspace, clips, tmp_path):
    (clips.videos / "damaged.mp4").write_bytes(b"not a video")
    sources = {"videos": clips.videos, "captions": clips.captions, "experts": plain.EXPERT, "text": plain.TEXT}
    assert_is(results.ExtractResult, workspace.extract("d", **sources, dry_run=True))
    assert_is(results.ExtractResult, extracted := workspace.extract("d", **sources))
    assert extracted["failures"]
    assert_is(results.FeatureExport, workspace.export("d", feature=plain.EXPERT, to=tmp_path / "feature.h5"))
    np.savez(tmp_path / "other.npz", red=np.ones(3), stranger=np.ones(3))
    assert_is(results.ImportResult, workspace.import_("d", tmp_path / "other.npz"))

    clips.videos.rename(tmp_path / "away")
    assert_is(results.Status, status := workspace.status())
    assert status["datasets"][0]["unreachable"]
    (tmp_path / "away").rename(clips.videos)

    workspace.extract("d", drop=["other", plain.TEXT])
    assert_is(results.Verification, workspace.cache_verify())
    assert_is(results.Compaction, workspace.cache_compact())
    assert_is(results.Pruning, pruning := workspace.cache_prune())
    assert pruning["items"] and pruning["kept"]


def test_the_results_of_stage_two(workspace, world, tmp_path):
    world.add(4, "val")
    assert_is(list[results.RunSummary], workspace.train("d", name="base", seeds=2, epochs=1))
    assert_is(results.StudentSummary, workspace.distill("d", name="student", teachers="base", epochs=1))
    assert_is(list[results.EvaluationResult], workspace.evaluate("base", "student"))
    assert_is(results.Status, workspace.status("d"))
    assert_is(results.ReportResult, workspace.report("student", to=tmp_path / "report.html"))
    for name in ("d", "student"):
        assert_is(results.BundleExport, workspace.export(name, to=tmp_path / name))
