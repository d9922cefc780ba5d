"""Split a long video into scenes: stretches for each of which one frame can stand.

Packet sizes say where the picture may have changed, and thumbnails from there say whether it has. Every constant
here, in probes.py and in thumbnails.py decides which frames are encoded, so a change needs a new version of the experts
that take frames by content.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain, groupby, pairwise
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from teachtext.media.probes import CLOSE_KEY_SECONDS, look_at_probes
from teachtext.media.thumbnails import SAME, Look, change, colour_change, read_thumbnails
from teachtext.media.timeline import Timeline

MAX_SCENES_A_MINUTE = 20
SHORTEST_SECONDS = 0.5  # Anything shorter is a flash, or part of a dissolve.
# The next three are shares of a thumbnail's cells.
ALIKE = 0.3
CUT = 0.4
OTHER_COLOURS = 0.3
SUDDEN = 3  # A cut, or its packet, is this many times its surroundings.
NEIGHBOURS = 4  # Pairs of seconds on each side that make the surroundings.
# With no cut, a scene ends once the share that has changed, times its length in seconds, passes this.
DRIFT_SECONDS = 5.0
CUT_STEP_SECONDS = 0.15
# What may be decoded to place cuts, for each minute of a video: 2 s of 1080p, or most of the minute at 240p.
CUT_PIXELS_A_MINUTE = 125e6
LIKELY = 1.5  # A packet of this many times any other's size is the best guess at a cut.

Gap = tuple[int, int]
"""The positions of two neighbouring probes."""


def find_scenes(
    path: Path, timeline: Timeline, threads: int, tick: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The (T,) position of each scene's frame, and the scenes' (T, 2) starts and ends, which tile the video."""
    look = partial(read_thumbnails, path, timeline, threads=threads, tick=tick)
    seen, times = look_at_probes(timeline, look), timeline.times
    probes = sorted(seen)
    firsts, is_cut = _first_probes(times[probes], [seen[position] for position in probes])

    gaps = [(probes[first - 1], probes[first]) for first in firsts[1:]]
    cuts = _place_cuts(timeline, gaps, is_cut[firsts[1:]], look)
    starts = [cuts.get(gap, (sum(gap) + 1) // 2) for gap in gaps]

    edges = np.array([0.0, *times[starts], timeline.duration])
    scenes = zip(np.split(np.array(probes), firsts[1:]), (edges[:-1] + edges[1:]) / 2, strict=True)
    picked = np.array([_frame_for(timeline, inside, middle, seen) for inside, middle in scenes])
    kept = np.flatnonzero(np.diff(edges) >= SHORTEST_SECONDS)
    edges = np.array([0.0, *edges[kept[1:]], timeline.duration])
    return picked[kept], np.column_stack([edges[:-1], edges[1:]])


def _first_probes(times: np.ndarray, thumbnails: list[np.ndarray]) -> tuple[list[int], np.ndarray]:
    """The probes with which scenes start, and for every probe whether a cut comes just before it."""
    changes = np.array([0.0, *(change(*pair) for pair in pairwise(thumbnails))])
    colours = np.array([0.0, *(colour_change(*pair) for pair in pairwise(thumbnails))])
    motion = _motion(times, changes)
    is_cut = (changes > np.maximum(SAME, SUDDEN * motion)) | ((changes > CUT) & (colours > OTHER_COLOURS))

    firsts = [0]
    for probe in range(1, len(times)):
        drift, age = change(thumbnails[firsts[-1]], thumbnails[probe]), times[probe] - times[firsts[-1]]
        if is_cut[probe] or (drift > SAME and drift * age > DRIFT_SECONDS):
            firsts.append(probe)

    # In a minute with too many scenes, the least marked changes give way.
    strengths = changes - motion + colours
    strengths[0] = np.inf
    minutes = (list(probes) for _, probes in groupby(firsts, key=lambda probe: times[probe] // 60))
    kept = (sorted(probes, key=lambda probe: -strengths[probe])[:MAX_SCENES_A_MINUTE] for probes in minutes)
    return sorted(chain(*kept)), is_cut


def _motion(times: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """For each probe, the change to expect with no cut: what is usual around it, or goes on before and after it."""
    close = np.diff(times) <= CLOSE_KEY_SECONDS
    before, after = np.append(0, changes[:-1] * close), np.append(changes[1:] * close, 0)
    # Where nothing was probed, nothing changed.
    steps = (times // CLOSE_KEY_SECONDS).astype(int)
    by_step = np.zeros(steps[-1] + 1)
    np.maximum.at(by_step, steps, changes)
    around = sliding_window_view(np.pad(by_step, NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1)
    return np.maximum(np.quantile(around, 0.4, axis=1)[steps], np.minimum(before, after))


def _place_cuts(timeline: Timeline, gaps: list[Gap], is_cut: np.ndarray, look: Look) -> dict[Gap, int]:
    """Of the gaps in which scenes start, the first frame after each cut that can be placed.

    Decoding a gap of a large picture costs more than encoding a scene. So it is done within a budget, beside the
    shortest scenes first, where an error matters most. The other cuts are guessed.
    """
    times = timeline.times
    lengths = np.diff([0.0, *(times[after] for _, after in gaps), timeline.duration])
    shortest_first = np.argsort(np.minimum(lengths[:-1], lengths[1:]), kind="stable")
    frames_left = CUT_PIXELS_A_MINUTE * timeline.duration / 60 / timeline.pixels
    cuts, unclear = {}, {}
    for gap in (gaps[index] for index in shortest_first if is_cut[index]):
        before, after = gap
        start, is_sure = _cut_in_packets(timeline, before, after)
        if not is_sure and after - before <= frames_left:
            frames_left -= after - before
            between = np.searchsorted(times, np.arange(times[before], times[after], CUT_STEP_SECONDS) - 1e-6)
            unclear[gap] = sorted({before, *between.tolist(), after})
        elif start is not None:
            cuts[gap] = start
    seen = look(chain(*unclear.values()))
    for gap, steps in unclear.items():
        cuts[gap] = max(pairwise(steps), key=lambda pair: change(seen[pair[0]], seen[pair[1]]))[1]
    return cuts


def _cut_in_packets(timeline: Timeline, before: int, after: int) -> tuple[int | None, bool]:
    """The first frame after a cut between two probes, if the packets hint at it, and whether they leave no doubt."""
    frames = np.arange(before + 1, after + 1)
    if len(early := frames[timeline.is_early_key[frames]]) == 1:
        return int(early[0]), True
    others = frames[~timeline.is_key[frames]]
    if len(others) < 3:
        return None, False
    *_, second, largest = others[np.argsort(timeline.sizes[others], kind="stable")]
    if timeline.sizes[largest] <= LIKELY * timeline.sizes[second]:
        return None, False
    stands_out = timeline.sizes[largest] > SUDDEN * timeline.sizes[second]
    # Beside a key frame, which may itself be the cut, a packet must also be large enough to hold a picture.
    holds_a_picture = not timeline.is_key[after] or timeline.sizes[largest] > ALIKE * timeline.sizes[after]
    # Frames that are shown before that one, but refer to it, may lie on either side of the cut.
    unsure = timeline.times[frames[timeline.packets[frames] >= timeline.packets[largest]]]
    is_exact = timeline.times[largest] - unsure[0] <= CUT_STEP_SECONDS
    return int(largest), bool(stands_out and holds_a_picture and is_exact)


def _frame_for(timeline: Timeline, probes: np.ndarray, middle: float, seen: dict[int, np.ndarray]) -> int:
    """The probe nearest to a scene's middle, or a key frame that looks like it, which is cheaper to decode."""
    nearest = probes[np.argsort(np.abs(timeline.times[probes] - middle), kind="stable")]
    keys = (probe for probe in nearest if timeline.is_key[probe] and change(seen[probe], seen[nearest[0]]) < ALIKE)
    return int(next(keys, nearest[0]))
