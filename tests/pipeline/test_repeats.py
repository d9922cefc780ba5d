"""A picture that has not changed is encoded once."""

import numpy as np

from teachtext.experts.vision import PictureExpert
from tests.media.files import write


def test_a_repeated_picture_costs_no_encoding_and_keeps_its_rows(workspace, encoders, tmp_path, monkeypatch):
    (videos := tmp_path / "videos").mkdir()
    for name, step in (("still", 100), ("cut", 40), ("busy", 1)):
        shades = 30 + np.arange(100, dtype=np.uint8) // step * step * 2
        write(videos / f"{name}.mp4", draw=lambda number, shades=shades: np.full((48, 64, 3), shades[number]))
    encoded, encode = [], PictureExpert.encode
    monkeypatch.setattr(PictureExpert, "encode", lambda self, samples: encoded.extend(samples) or encode(self, samples))

    def rows_with(frames):
        workspace.extract("d", videos=videos, experts=encoders.siglip, frames=frames)
        feature = workspace.cache.open(workspace.datasets.pins("d").experts[encoders.siglip])
        return dict(feature.read([video.key for video in workspace.datasets.load("d").videos]))

    by_content = rows_with("auto")
    assert len(encoded) == 1 + 3 + 8
    for position, every in rows_with(8).items():
        values, times, spans, _ = by_content[position]
        np.testing.assert_allclose(values, every.values, atol=0.02)
        np.testing.assert_array_equal(times, every.times)
        assert ((spans[:, 0] <= times) & (times < spans[:, 1])).all()
