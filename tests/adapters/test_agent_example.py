import re
import subprocess
import sys
from pathlib import Path
from statistics import median

AGENT = Path(__file__).parents[2] / "examples/agent/agent.py"


def test_the_loop_stays_in_its_window_and_reports_its_saving():
    output = subprocess.check_output([sys.executable, AGENT], text=True).replace(",", "")
    turns = [map(int, row) for row in re.findall(r"^ *~(\d+) tok +(\d+) +(\d+)$", output, re.M)]
    estimates, bills, _ = zip(*turns, strict=True)
    assert len(bills) == 19
    assert 4000 < max(bills) <= 6000 - 500
    assert median(abs(a - b) / b for a, b in zip(estimates, bills, strict=True)) < 0.05
    assert 1 <= output.count("trimming:") <= len(bills) / 4
    assert int(re.search(r"deferred tools saved ~(\d+) tok", output)[1]) > 200 * len(bills)
