import json

import pytest

from teachtext.datasets.captions import read_captions


@pytest.fixture
def read(tmp_path):
    """Read captions from bytes, text, or a value to save as JSON."""

    def read(content, name="captions.csv", **options):
        if isinstance(content, dict | list):
            content, name = json.dumps(content), "captions.json"
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_captions(path, **options)

    return read
