"""Where to look at a long video: packet sizes say where the picture may have changed."""

from itertools import chain, pairwise

import numpy as np

from teachtext.media.thumbnails import SAME, Look, change
from teachtext.media.timeline import Timeline

# Key frames this close together show every 2-second event. Between others, frames are probed at this interval.
CLOSE_KEY_SECONDS = 2.05
PROBE_SECONDS = 1.0
# As shares of the key frame's size: a packet that carries nothing new, and enough bytes to be worth a look.
IDLE_PACKET = 0.01
NEW_BYTES = 0.03
BANNER_BYTES = 2500  # A key frame may hold this much of its encoder's settings, which dwarfs a plain picture.
MAX_HEADER_BYTES = 128  # What even an empty packet may cost, however small the key frame is.
QUIET_PACKET = 0.1  # As a share of the key frame's size: a pointer or a small speaker, and never a cut.
QUIET_SECONDS = 20.0  # Among key frames whose packets show no change, one is decoded this often.


def look_at_probes(timeline: Timeline, look: Look) -> dict[int, np.ndarray]:
    """The thumbnail of each probe. Between two that look the same, quiet key frames are taken to look so too."""
    probes, times = _probes(timeline).tolist(), timeline.times
    quiet = _quiet_key_frames(timeline)
    anchors = [0]
    for index in range(1, len(probes)):
        is_due = times[probes[index]] - times[probes[anchors[-1]]] >= QUIET_SECONDS
        if is_due or probes[index] not in quiet or index == len(probes) - 1:
            anchors.append(index)
    seen = look(probes[index] for index in anchors)
    changed = []
    for first, last in pairwise(anchors):
        if between := probes[first + 1 : last]:
            if change(seen[probes[first]], seen[probes[last]]) > SAME:
                changed.append(between)
            else:
                seen |= dict.fromkeys(between, seen[probes[first]])
    return seen | look(chain(*changed))


def _quiet_key_frames(timeline: Timeline) -> set[int]:
    """Those that come when due, at the size of the ones before and after, with only small packets in between."""
    keys = np.flatnonzero(timeline.is_key)
    if len(keys) < 3 or not timeline.stamps_are_true:  # Without true stamps, each look decodes every frame.
        return set()
    sizes = timeline.sizes[keys]
    largest = np.maximum.reduceat(timeline.sizes * ~timeline.is_key, keys)[:-1]  # From each key frame to the next.
    small_packets = (largest > 0) & (largest < QUIET_PACKET * sizes[:-1])
    same_size = np.abs(np.diff(sizes)) < NEW_BYTES * sizes[:-1]
    is_calm = small_packets & same_size & ~timeline.is_early_key[keys[1:]]
    return set(keys[1:-1][is_calm[:-1] & is_calm[1:]].tolist())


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
