import pytest

from tests.search.words.archive import Archive


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)
