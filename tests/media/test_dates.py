import os
from datetime import date, datetime

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from teachtext.media.dates import recording_date
from tests.media.files import write

UTC = {"creation_time": "2023-03-05T02:00:00Z"}


@pytest.mark.parametrize(
    ("tags", "day"),
    [
        (UTC | {"com.apple.quicktime.creationdate": "2023-03-04T18:00:00-0800"}, date(2023, 3, 4)),
        (UTC | {"com.samsung.android.utc_offset": "-0500"}, date(2023, 3, 4)),
        (UTC, datetime.fromisoformat(UTC["creation_time"]).astimezone().date()),
        ({"creation_time": "1970-01-01T00:00:05Z", "date": "2019"}, date(2020, 1, 2)),
    ],
)
def test_a_videos_tag_comes_before_its_name(tmp_path, tags, day):
    path = tmp_path / "2020-01-02.mp4"
    write(
        path,
        frames=range(2),
        prepare=lambda stream: stream.container.metadata.update(tags),
        container_options={"movflags": "use_metadata_tags"},
    )
    assert recording_date(path) == day


def test_a_photo_has_the_day_of_its_exif(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = "2021:07:08 23:59:00"
    Image.new("RGB", (4, 4)).save(tmp_path / "20200102.jpg", exif=exif)
    assert recording_date(tmp_path / "20200102.jpg") == date(2021, 7, 8)


@pytest.mark.parametrize(
    ("name", "day"),
    [
        *((name, date(2024, 6, 1)) for name in ("VID_20240601_1200.mp4", "20240601120000.jpg", "a 2024.06.01.mp3")),
        *((name, date(2015, 5, 5)) for name in ("20241301.mp4", "2024060177.mp4", "20990101.jpg")),
    ],
)
def test_a_file_without_tags_has_the_day_in_its_name_or_of_its_last_change(tmp_path, name, day):
    (tmp_path / name).write_text("damaged")
    os.utime(tmp_path / name, (0, datetime(2015, 5, 5, 12).timestamp()))
    assert recording_date(tmp_path / name) == day
