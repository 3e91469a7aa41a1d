"""The examples in docs/cli.md are what the command prints."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual_shows_real_output(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    shown = re.findall(r"```console\n\$ tokguard (.*?)\n(.*?)```", manual, re.DOTALL)
    assert len(shown) == 3
    for command, output in shown:
        assert run(*command.split()).out == output
