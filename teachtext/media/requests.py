"""What an expert asks of the decoder, and what it gets back."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:  # Planning imports this, and has no use for Pillow.
    from PIL import Image

MAX_SECONDS_BETWEEN_FRAMES = 5.0
SILENT_PEAK = 32  # Of 32768: 60 dB below full scale.
SHORTEST_SOUND_SECONDS = 0.1


class Sample(NamedTuple):
    """One input of an encoder, and the time in seconds that it stands for.

    Frames also have the `span` that they stand for. The spans of a request's samples tile the video.
    A frame that `repeats` has the very data of the sample before, since the picture has not changed.
    """

    time: float
    data: np.ndarray
    span: tuple[float, float] | None = None
    repeats: bool = False


@dataclass(frozen=True, kw_only=True)
class FrameRequest:
    """Evenly spaced frames, as uint8 RGB samples of shape (clip_length, height, width, 3).

    `resize` is a (height, width), or the length of the short side. `crop` is a (height, width) from the centre.
    `resample` is a Pillow filter. `longest` scales a picture down further, if need be, to fit that long side.
    """

    frames: int
    resize: tuple[int, int] | int
    crop: tuple[int, int] | None = None
    resample: int = 3  # Bicubic.
    clip_length: int = 1
    by_content: bool = False  # A long video gives a frame for each scene, and a short one may give key frames.
    max_gap: float = MAX_SECONDS_BETWEEN_FRAMES  # A long video gives as many more frames as this takes.
    still_clips: bool = False  # A photo gives a clip too, in which nothing moves.
    longest: int | None = None
    max_zoom: int | None = None  # A small picture is enlarged by no more than this factor.

    @property
    def is_free_to_choose(self) -> bool:
        """Whether the decoder may take other frames than those that `pick` names. A clip needs its even spacing."""
        return self.by_content and self.clip_length == 1

    def takes_scenes(self, duration: float) -> bool:
        """Whether a video of this length gives a frame for each scene, in place of those that `pick` names."""
        return self.is_free_to_choose and duration > self.frames * MAX_SECONDS_BETWEEN_FRAMES

    def pick(self, times: np.ndarray, duration: float) -> np.ndarray:
        """Positions in the frames' sorted `times`: those on screen at the middles of equal spans of the video."""
        count = max(self.frames, math.ceil(duration / self.max_gap))
        count = math.ceil(count / self.clip_length) * self.clip_length
        middles = (np.arange(count) + 0.5) * duration / count
        # The microsecond keeps rounding from moving a middle that falls exactly on a frame to the one before.
        picked = np.searchsorted(times, middles + 1e-6, side="right") - 1
        # A clip must be whole, so it repeats frames if need be.
        return picked if self.clip_length > 1 else np.unique(picked)

    def fit(self, image: Image.Image) -> np.ndarray:
        """Resize and crop as the model's own preprocessor does."""
        if isinstance(self.resize, int):
            short = min(image.size)
            target = min(self.resize, self.longest * short / max(image.size)) if self.longest else self.resize
            target = min(target, self.max_zoom * short) if self.max_zoom else target
            width, height = (int(side * target / short) for side in image.size)
        else:
            height, width = self.resize
        crop_height, crop_width = self.crop or (height, width)
        left, top = (width - crop_width) // 2, (height - crop_height) // 2
        resized = image.resize((width, height), self.resample)
        return np.asarray(resized.crop((left, top, left + crop_width, top + crop_height)))


@dataclass(frozen=True, kw_only=True)
class SoundRequest:
    """Consecutive windows of `seconds`, as mono int16 samples at `rate`, each timed by its start.

    Gaps in the track are zeros. A window stops where its sound does, and a silent one is left out. With
    `pause_within`, a window ends at the quietest moment of that many last seconds, and the next one starts there.
    """

    rate: int
    seconds: int
    pause_within: int = 0

    def audible(self, sound: np.ndarray) -> bool:
        """Whether a stretch of sound is long and loud enough to be worth encoding."""
        long_enough = len(sound) >= SHORTEST_SOUND_SECONDS * self.rate
        return long_enough and bool(sound.max() > SILENT_PEAK or sound.min() < -SILENT_PEAK)


Request = FrameRequest | SoundRequest
