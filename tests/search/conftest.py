import pytest

from teachtext.search import index, views


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(views, "ROWS_IN_PART", 60)
    monkeypatch.setattr(index, "SEGMENT_BYTES", 1)


@pytest.fixture
def embedded(monkeypatch):
    """The names of the videos that have been embedded."""
    names, original = [], index.embedded_parts

    def counting(model, loader, videos):
        names.extend(video.name for video in videos)
        return original(model, loader, videos)

    monkeypatch.setattr(index, "embedded_parts", counting)
    return names
