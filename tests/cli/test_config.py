import os

import pytest
from click.testing import CliRunner

from teachtext.cli.cache import verify


@pytest.mark.parametrize(("kind", "message"), [("huge", "limit for a config file is 1 MiB"), ("pipe", "plain file")])
def test_a_config_that_is_no_small_file_is_refused_unread(tmp_path, kind, message):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(20 << 30)
    result = CliRunner().invoke(verify, ["--config", str(tmp_path / kind)])
    assert (result.exit_code, message in result.stderr) == (2, True)
