import pytest
from huggingface_hub import constants

from teachtext.store.cache import Cache


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    """Where converted models go."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")
