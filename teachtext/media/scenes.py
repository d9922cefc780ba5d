"""Split a long video into scenes: stretches for each of which one frame can stand.

Packet sizes say where the picture may have changed, and thumbnails from there say whether it has. Every constant
here decides which frames are encoded, so a change needs a new version of the experts that take frames by content.
"""

from collections.abc import Callable, Iterable
from itertools import chain, groupby, pairwise
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.lib.stride_tricks import sliding_window_view

from teachtext.media.pictures import Pictures
from teachtext.media.timeline import Timeline

MAX_SCENES_A_MINUTE = 20
SHORTEST_SECONDS = 0.5  # Anything shorter is a flash, or part of a dissolve.
# Key frames this close together show every 2-second event. Between others, frames are probed at this interval.
CLOSE_KEY_SECONDS = 2.05
PROBE_SECONDS = 1.0
# As shares of the key frame's size: a packet that carries nothing new, and enough bytes to be worth a look.
IDLE_PACKET = 0.01
NEW_BYTES = 0.03
BANNER_BYTES = 2500  # A key frame may hold this much of its encoder's settings, which dwarfs a plain picture.
MAX_HEADER_BYTES = 128  # What even an empty packet may cost, however small the key frame is.
THUMBNAIL_SIDE = 32
# A cell of a thumbnail starts to count as changed at the first of these levels of 255, and counts fully at the second.
NOISE, CHANGED = 4, 24
# The next four are shares of a thumbnail's cells.
SAME = 0.02
ALIKE = 0.3
CUT = 0.4
OTHER_COLOURS = 0.3
SUDDEN = 3  # A cut, or its packet, is this many times its surroundings.
NEIGHBOURS = 4  # Pairs of seconds on each side that make the surroundings.
# With no cut, a scene ends once the share that has changed, times its length in seconds, passes this.
DRIFT_SECONDS = 5.0
CUT_STEP_SECONDS = 0.15


def find_scenes(
    path: Path, timeline: Timeline, threads: int, tick: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The (T,) position of each scene's frame, and the scenes' (T, 2) starts and ends, which tile the video."""
    probes, times = _probes(timeline), timeline.times
    seen = _thumbnails(path, timeline, probes.tolist(), threads, tick)
    thumbnails = [seen[probe] for probe in probes]
    firsts, is_cut = _first_probes(times[probes], thumbnails)

    starts = {first: (probes[first - 1] + probes[first] + 1) // 2 for first in firsts[1:]}
    unclear = {}
    for first in (first for first in firsts if is_cut[first]):
        before, after = probes[first - 1], probes[first]
        if (start := _cut_in_packets(timeline, before, after)) is not None:
            starts[first] = start
        else:
            between = np.searchsorted(times, np.arange(times[before], times[after], CUT_STEP_SECONDS) - 1e-6)
            unclear[first] = sorted({before, *between.tolist(), after})
    seen |= _thumbnails(path, timeline, set(chain(*unclear.values())) - seen.keys(), threads, tick)
    for first, steps in unclear.items():
        starts[first] = max(pairwise(steps), key=lambda pair: _change(seen[pair[0]], seen[pair[1]]))[1]

    edges = np.array([0.0, *times[list(starts.values())], timeline.duration])
    scenes = zip(np.split(probes, firsts[1:]), (edges[:-1] + edges[1:]) / 2, strict=True)
    picked = np.array([_frame_for(timeline, inside, middle, seen) for inside, middle in scenes])
    kept = np.flatnonzero(np.diff(edges) >= SHORTEST_SECONDS)
    edges = np.array([0.0, *edges[kept[1:]], timeline.duration])
    return picked[kept], np.column_stack([edges[:-1], edges[1:]])


def _probes(timeline: Timeline) -> np.ndarray:
    """The frames to look at: key frames, and between distant ones those around which the packets carry something."""
    times, sizes = timeline.times, timeline.sizes
    keys = sorted({0, *np.flatnonzero(timeline.is_key).tolist()})
    probes = [0]
    for key, following in pairwise([*keys, len(times)]):
        end = times[following] if following < len(times) else timeline.duration
        # Where nearly every frame is a key frame, one is passed over if the next comes soon enough.
        if key and end - times[probes[-1]] > PROBE_SECONDS:
            probes.append(key)
        if end - times[key] <= CLOSE_KEY_SECONDS:
            continue
        picture = max(sizes[key] - BANNER_BYTES, 0)
        headers = min(np.median(sizes[key:following]) + 4, MAX_HEADER_BYTES)
        carried = np.maximum(sizes[key:following] - max(IDLE_PACKET * picture, headers), 0).cumsum()
        moments = np.arange(times[key], end, PROBE_SECONDS)
        steps = np.unique(np.searchsorted(times[key:following], moments + 1e-6, side="right") - 1)
        last = 0
        # The bytes up to the next step count too: a plain picture costs few, and shows only in the return from it.
        for step, ahead in pairwise([*steps[1:].tolist(), len(carried) - 1]):
            if carried[ahead] - carried[last] > NEW_BYTES * picture:
                probes.append(key + step)
                last = step
        # A return to an earlier picture may cost no bytes. The next key frame shows it, where there is one.
        if following == len(times) and 0 < last < steps[-1]:
            probes.append(key + steps[-1])
    return np.array(probes)


def _thumbnails(
    path: Path, timeline: Timeline, positions: Iterable[int], threads: int, tick: Callable[[], None]
) -> dict[int, np.ndarray]:
    """(3, side, side) YUV for each position. Of key frames with the same bytes, only the first is decoded."""
    first_with: dict[tuple[int, int], int] = {}
    sources = {}
    for position in positions:
        content = timeline.sizes[position], timeline.checksums[position]
        sources[position] = first_with.setdefault(content, position) if timeline.is_key[position] else position
    pictures, scaler, found = Pictures(timeline, sources.values(), threads), VideoReformatter(), {}
    for picture in chain(pictures.read(path, True, tick), pictures.read(path, False, tick)):
        small = scaler.reformat(
            picture.frame, THUMBNAIL_SIDE, THUMBNAIL_SIDE, "yuv444p", interpolation="AREA", threads=1
        )
        found[picture.wanted] = small.to_ndarray().copy()
    return {position: found[source] for position, source in sources.items()}


def _change(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the picture that differs between two thumbnails."""
    levels = np.abs(one.astype(np.int16) - other).max(axis=0)
    return float(np.clip((levels - NOISE) / (CHANGED - NOISE), 0, 1).mean())


def _colour_change(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the cells that would have to change colour to give the other's histogram. Motion leaves it low."""
    return float(np.abs(_histogram(one) - _histogram(other)).sum() / (2 * THUMBNAIL_SIDE**2))


def _histogram(thumbnail: np.ndarray) -> np.ndarray:
    """8 levels of brightness by 16 of each colour axis. Grey lies in the middle of a bin, and not between two."""
    y, u, v = thumbnail.astype(int).reshape(3, -1)
    return np.bincount((y // 32) * 256 + ((u + 8) // 16 % 16) * 16 + (v + 8) // 16 % 16, minlength=8 * 16 * 16)


def _first_probes(times: np.ndarray, thumbnails: list[np.ndarray]) -> tuple[list[int], np.ndarray]:
    """The probes with which scenes start, and for every probe whether a cut comes just before it."""
    changes = np.array([0.0, *(_change(*pair) for pair in pairwise(thumbnails))])
    colours = np.array([0.0, *(_colour_change(*pair) for pair in pairwise(thumbnails))])
    motion = _motion(times, changes)
    is_cut = (changes > np.maximum(SAME, SUDDEN * motion)) | ((changes > CUT) & (colours > OTHER_COLOURS))

    firsts = [0]
    for probe in range(1, len(times)):
        drift, age = _change(thumbnails[firsts[-1]], thumbnails[probe]), times[probe] - times[firsts[-1]]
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


def _cut_in_packets(timeline: Timeline, before: int, after: int) -> int | None:
    """The first frame after a cut between two probes, if the packets leave no doubt of it."""
    frames = np.arange(before + 1, after + 1)
    if len(early := frames[timeline.is_early_key[frames]]) == 1:
        return int(early[0])
    others = frames[~timeline.is_key[frames]]
    if len(others) < 3:
        return None
    *_, second, largest = others[np.argsort(timeline.sizes[others], kind="stable")]
    stands_out = timeline.sizes[largest] > SUDDEN * timeline.sizes[second]
    # Beside a key frame, which may itself be the cut, a packet must also be large enough to hold a picture.
    holds_a_picture = not timeline.is_key[after] or timeline.sizes[largest] > ALIKE * timeline.sizes[after]
    # Frames that are shown before that one, but refer to it, may lie on either side of the cut.
    unsure = timeline.times[frames[timeline.packets[frames] >= timeline.packets[largest]]]
    is_exact = timeline.times[largest] - unsure[0] <= CUT_STEP_SECONDS
    return int(largest) if stands_out and holds_a_picture and is_exact else None


def _frame_for(timeline: Timeline, probes: np.ndarray, middle: float, seen: dict[int, np.ndarray]) -> int:
    """The probe nearest to a scene's middle, or a key frame that looks like it, which is cheaper to decode."""
    nearest = probes[np.argsort(np.abs(timeline.times[probes] - middle), kind="stable")]
    keys = (probe for probe in nearest if timeline.is_key[probe] and _change(seen[probe], seen[nearest[0]]) < ALIKE)
    return int(next(keys, nearest[0]))
