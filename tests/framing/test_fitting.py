"""The fitting program, on bills made up from a known rule."""

import json
import lzma
import subprocess
import sys
from pathlib import Path

from framing_requests import PROSE, tokens, user

VALIDATE = Path(__file__).parents[2] / "tools" / "framing" / "validate.py"


def test_the_fit_finds_a_new_preamble_despite_edited_bills(tmp_path):
    def row(n):
        request = {"messages": [user(PROSE[: 200 + 15 * n])]}
        bill = tokens(request, "claude-sonnet-4-5") + 40 + (5_000 if n % 10 == 0 else 0)
        where = {"provider": "anthropic", "model": "claude-sonnet-4-5", "api": "anthropic-messages"}
        origin = {"source": f"project {n % 3}", "path": str(n), "tags": []}
        return json.dumps({"request": request, "prompt_tokens": bill, **where, **origin})

    rows = "\n".join(map(row, range(60)))
    (tmp_path / "requests.jsonl.xz").write_bytes(lzma.compress(rows.encode()))
    table = subprocess.check_output([sys.executable, VALIDATE, tmp_path], text=True)
    name, bills, median, _, covered, _ = table.splitlines()[-1].strip("| ").split(" | ")
    assert (name, bills, covered) == ("All", "60", "90.0%")
    assert float(median.rstrip("%")) < 1
