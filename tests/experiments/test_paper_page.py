"""Every block of docs/your-paper.md runs as it is written."""

import re
import shlex
import sys
from pathlib import Path

from click.testing import CliRunner

from teachtext.base import plugins
from teachtext.cli import main

PAGE = Path(__file__).parents[2] / "docs/your-paper.md"


def run_line(line, monkeypatch):
    if line == "export PYTHONPATH=.":
        monkeypatch.syspath_prepend(Path.cwd())
        return
    command, _, target = line.partition(" > ")
    program, *arguments = shlex.split(command)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert (program, result.exit_code) == ("teachtext", 0), result.output
    if target:
        Path(target).write_text(result.stdout)


def test_the_page_leads_to_a_table_with_seeds_and_intervals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plugins, "_named_modules", set())
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "sh":
            for line in block.splitlines():
                run_line(line, monkeypatch)
        elif file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        else:
            exec(block, {})
    del sys.modules["adapter"]

    table = Path("table.tex").read_text()
    assert table.count(r"\toprule") == 2 and r"\textbf" in table and "(zero-shot) &" in table
    assert re.search(r"^ours & 3 & 60 & \S+ \$\\pm\$ .* \[\S+, \S+\] \\\\$", table, re.MULTILINE)
    assert len(list(Path("scores").iterdir())) == 3
    assert len(Path("ranks.csv").read_text().splitlines()) == 1 + 3 * 120
