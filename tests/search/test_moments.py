import numpy as np
import pytest

from teachtext.search.chance import expected_best
from teachtext.search.moments import MOST_MOMENTS, Scenes, Windows, find_moments, spans_between
from teachtext.search.queries import Options
from teachtext.store.segment import Rows
from tests.search.world import scores

BACKGROUND, FISH, PARROT = 0, 1, 2


def by_content(world, stretches):
    """Rows for (word, seconds) pairs, each taken at the end of its stretch."""
    words, seconds = zip(*stretches, strict=True)
    ends = np.cumsum(seconds)
    return Rows(world.vectors["look"][list(words)], ends - 0.05, np.column_stack([ends - seconds, ends]))


@pytest.fixture
def long(world):
    stretches = [(BACKGROUND, 30), (FISH, 4), (FISH, 6), (BACKGROUND, 60.2), (PARROT, 2), (BACKGROUND, 47.8)]
    stretches += [(FISH, 10), (BACKGROUND, 100), (FISH, 10), (BACKGROUND, 30)]
    return world.put("long.mp4", by_content(world, stretches))


def spans(result):
    return sorted((round(moment["start"], 1), round(moment["end"], 1)) for moment in result["moments"])


def test_each_time_that_something_is_seen_is_a_moment_from_its_start_to_its_end(workspace, long):
    (result,) = workspace.search("d", f"w{FISH}", in_="long.mp4")
    assert spans(result) == [(30, 40), (150, 160), (260, 270)]
    assert all(moment["start"] <= moment["time"] <= moment["end"] for moment in result["moments"])
    assert all(moment["evidence"] == [{"source": "pictures", "text": None}] for moment in result["moments"])
    assert (result["score"], result["time"]) == (result["moments"][0]["score"], result["moments"][0]["time"])


@pytest.mark.parametrize("model", [None, "aligned", "zero-shot"])
def test_a_short_event_is_not_averaged_away(workspace, world, long, model):
    run = model and world.train(model=model)
    best = workspace.search("d", f"w{PARROT}", run=run, only="pictures", qb_norm=False)[0]
    assert (best["video"], spans(best)) == ("long.mp4", [(100.2, 102.2)])


def test_a_short_clip_plays_from_its_start_and_beats_the_same_scene_in_a_long_video(workspace, world, long):
    world.put("parrot.mp4", Rows(world.vectors["look"][[PARROT] * 8], (np.arange(8) + 0.5) * 1.25))
    first, second = workspace.search("d", f"w{PARROT}", top=2, only="pictures", qb_norm=False)
    assert (first["video"], spans(first), second["video"]) == ("parrot.mp4", [(0, 10)], "long.mp4")
    assert first["plain_score"] == pytest.approx(second["plain_score"], abs=1e-3)


def test_without_windows_a_long_video_scores_as_a_whole(workspace, long):
    whole, parts = (workspace.search("d", f"w{PARROT}", in_="long.mp4", windows=on)[0] for on in (False, True))
    assert whole["window"] is None
    assert whole["score"] < parts["score"]
    assert spans(whole) == spans(parts)


def test_more_like_a_moment_finds_what_is_seen_then(workspace, world, long):
    for word in (FISH, PARROT):
        world.put(f"{word}.mp4", world.frames([word] * 4))
    library = workspace._library("d", "auto", None)
    for time, word in ((35.0, FISH), (101.0, PARROT)):
        found = scores(library.like(None, "long.mp4", time, Options(top=100))["results"])
        assert next(iter(found)) == f"{word}.mp4"
        assert "long.mp4" not in found


def test_a_window_lifts_its_best_scene():
    times = np.arange(20) * 5 + 2.5
    scenes, own = Scenes(times, spans_between(times)), np.zeros(20)
    own[[3, 10, 11]] = 1.0, 0.8, 0.9
    assert [moment[:3] for moment in find_moments(scenes, own, Windows(), 0.0)] == [(15, 20, 17.5), (50, 60, 57.5)]
    assert find_moments(scenes, own, Windows(np.array([[50, 65]]), np.array([1.1])), 0.0)[0] == (50, 60, 57.5, 0.0)


@pytest.mark.parametrize("seed", range(20))
def test_moments_are_apart_and_in_order_and_the_first_holds_the_best_scene(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(1, 9, random.integers(1, 200)))
    own = random.normal(size=len(times))
    moments = find_moments(Scenes(times, spans_between(times)), own, Windows(), float(random.normal()))
    assert 1 <= len(moments) <= MOST_MOMENTS
    assert moments[0].time == times[own.argmax()]
    assert [moment.behind for moment in moments] == sorted(moment.behind for moment in moments)
    edges = [edge for moment in sorted(moments) for edge in moment[:2]]
    assert (np.diff(edges) > 0).all()


@pytest.mark.parametrize("count", [1, 2, 10, 500])
def test_the_expected_best_is_that_of_random_draws(count):
    draws = np.random.default_rng(0).normal(size=(4000, count))
    assert expected_best(count) == pytest.approx(draws.max(axis=1).mean(), abs=0.05)
