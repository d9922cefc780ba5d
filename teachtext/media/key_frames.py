"""Take key frames from a short video, where that saves most of its decoding."""

import numpy as np

from teachtext.media.timeline import Timeline

# These decide which frames are encoded, so a change needs a new version of the experts that take frames by content.
LEAST_SHARE_SAVED = 0.5
LEAST_PACKETS_SAVED = 50
BLANK = 0.25  # A key frame under this share of the usual size shows next to nothing, as where a video fades in.


def prefer_key_frames(timeline: Timeline, picked: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Replace each of the (T,) picked positions by the nearest key frame in its span, of (T, 2), if there is one."""
    keys = np.flatnonzero(timeline.is_key)
    if not len(keys) or not timeline.stamps_are_true:  # Without true stamps, every frame is decoded anyway.
        return picked
    keys = keys[timeline.sizes[keys] >= BLANK * np.median(timeline.sizes[keys])]
    key_times = timeline.times[keys] + 1e-6  # Key frames often fall on the very start of a span.
    moved = picked.copy()
    for index, (start, end) in enumerate(spans):
        if len(inside := keys[(start <= key_times) & (key_times < end)]):
            moved[index] = inside[np.abs(inside - picked[index]).argmin()]
    before, after = (timeline.needed_packets(positions).sum() for positions in (picked, moved))
    return moved if before - after >= max(LEAST_SHARE_SAVED * before, LEAST_PACKETS_SAVED) else picked
