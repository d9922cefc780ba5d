"""The day on which a file was recorded."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import av
from PIL.ExifTags import IFD, Base

from teachtext.base.kinds import kind_of
from teachtext.media.photos import open_photo
from teachtext.media.timeline import BadVideoError, open_video

# These tags give the time at the place of recording. "creation_time" is in UTC.
LOCAL_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "origination_date", "date")
OFFSET_TAG = "com.samsung.android.utc_offset"
DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.: ]?)(\d\d)\2(\d\d)(?=\D|$|\d{6}(?:\d{3})?(?!\d))")
# What a file says when the camera's clock was never set.
UNSET = (date(1904, 1, 1), date(1970, 1, 1), date(1980, 1, 1))


def recording_date(path: Path) -> date:
    """The day in the camera's tag, else in the file's name, else of its last change. Raises OSError if it is gone."""
    tagged = None
    with suppress(BadVideoError, av.FFmpegError):
        tagged = _photo_date(path) if kind_of(path.name) == "photo" else _video_date(path)
    return tagged or _day_in(path.name) or date.fromtimestamp(path.stat().st_mtime)


def _photo_date(path: Path) -> date | None:
    with open_photo(path) as image:
        tags = image.getexif().get_ifd(IFD.Exif)
    return _day_in(str(tags.get(Base.DateTimeOriginal))) or _day_in(str(tags.get(Base.DateTimeDigitized)))


def _video_date(path: Path) -> date | None:
    with open_video(path) as container:
        tags = {name.lower(): value for name, value in container.metadata.items()}
    for name in LOCAL_TAGS:
        if day := _day_in(tags.get(name, "")):
            return day
    created = tags.get("creation_time", "").partition(";")[0]  # FFmpeg joins the values of a repeated tag.
    if not _day_in(created):
        return None
    try:
        # Without the camera's offset, the time zone of this machine is the best guess at the place's.
        zone = datetime.strptime(tags[OFFSET_TAG], "%z").tzinfo if OFFSET_TAG in tags else None
        return datetime.fromisoformat(created).astimezone(zone).date()
    except ValueError:
        return _day_in(created)


def _day_in(text: str) -> date | None:
    """The first real, past day that is written with its year first, as in VID_20240601_1200 or 2024-06-01."""
    for year, _, month, day in DAY.findall(text):
        with suppress(ValueError):
            found = date(int(year), int(month), int(day))
            if found not in UNSET and found <= date.today() + timedelta(days=1):
                return found
    return None
