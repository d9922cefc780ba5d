"""Moment recall counts the moments that search gives."""

import numpy as np
import pytest

from teachtext.base.errors import InputError
from teachtext.base.files import text_key
from teachtext.cli.results import FORMATS, show_evaluation
from teachtext.embeddings.registry import load_text_encoder
from teachtext.search.moment_recall import summarize_moments
from teachtext.store.segment import Rows


def test_recall_takes_the_first_moments_and_any_right_span():
    found = [[(0, 10)], [(0, 5), (20, 27)], [(0, 5)], []]
    truth = [[(50, 60), (0, 10)], [(20, 30)], [(0, 10)], [(0, 10)]]
    expected = {"R@1 IoU 0.5": 50, "R@1 IoU 0.7": 25, "R@5 IoU 0.5": 75, "R@5 IoU 0.7": 50, "mIoU": 37.5}
    assert summarize_moments(found, truth) == expected


def test_evaluate_measures_the_moments_of_search(workspace, world):
    with pytest.raises(InputError, match="has a start and an end"):
        workspace.evaluate("d", moments=True)
    spans = {"w1": (0.0, 20.0), "w2": (20.0, 32.0), "w3": (40.0, 55.0)}  # w3 lasts from 32 to 80.
    video = world.put("long.mp4", world.frames([1] * 10 + [2] * 6 + [3] * 24, seconds=2))
    world.videos[-1] = video._replace(split="test")
    caption = world.captions[0]
    world.captions += [
        caption._replace(video=video.name, text=f"{w} {w}", start=a, end=b) for w, (a, b) in spans.items()
    ]
    world.save()
    texts = [f"{word} {word}" for word in spans]
    for spec in world.texts.values():
        encoded = load_text_encoder(spec, workspace.cache).encode(texts)
        workspace.cache.write(spec, dict(zip(map(text_key, texts), map(Rows, encoded), strict=True)))

    results = workspace.evaluate("d", moments=True)
    found = []
    for word in spans:
        [result] = (
            own for own in workspace.search("d", f"{word} {word}", top=99, only="pictures") if own["key"] == video.key
        )
        found.append([(moment["start"], moment["end"]) for moment in result["moments"]])
    assert results[0]["moments"] == summarize_moments(found, [[span] for span in spans.values()])
    assert results[0]["moments"]["R@1 IoU 0.7"] == pytest.approx(200 / 3)
    assert all("R@1 IoU 0.7" in show_evaluation(results, style) for style in FORMATS)


def test_imported_text_has_moments_too(workspace, tmp_path):
    words = np.eye(8)
    lines = ["video,caption,start,end,split", "a,one,0,10,test", "a,two,10,30,test", "b,three,0,30,train"]
    (tmp_path / "c.csv").write_text("\n".join(lines))
    np.savez(tmp_path / "v.npz", a=words[[0] * 10 + [1] * 20], b=words[[2] * 30])
    np.savez(tmp_path / "t.npz", one=words[0], two=words[1], three=words[2])
    workspace.import_("d", tmp_path / "v.npz", name="clip", rate=1, captions=tmp_path / "c.csv")
    workspace.import_("d", tmp_path / "t.npz", pair="clip")
    assert workspace.evaluate("d", moments=True)[0]["moments"]["mIoU"] == 100
