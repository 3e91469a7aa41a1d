"""The command as a process, on pipes and at a terminal."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

COMMAND = [sys.executable, "-m", "tokguard"]
LINE = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}) + "\n"


def test_standard_input_is_answered_line_by_line_until_interrupted():
    with subprocess.Popen(
        [*COMMAND, "check", "-"],
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job's is off
    ) as process:
        process.stdin.write(LINE * 2)
        process.stdin.flush()
        assert "<stdin>:1" in process.stdout.readline()
        assert "<stdin>:2" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 130)


@pytest.mark.parametrize("argv", [["models"], ["check", "-"], ["fit", "-"], ["count", "-"]])
def test_a_closed_pipe_ends_it_quietly(argv):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*COMMAND, *argv], input=LINE, stdout=write, stderr=PIPE, text=True)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, "")


def test_output_that_cannot_be_written_is_an_error():
    with open(os.devnull) as read_only:
        done = subprocess.run([*COMMAND, "models"], stdout=read_only, stderr=PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("tokguard: cannot write the output")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_blocks_and_colour(no_color, coloured):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run(
        [*COMMAND, "check", "-"], input=LINE.encode(), stdout=theirs, env=env, check=True
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert "█" in shown.decode()
    assert (b"\x1b[32m" in shown) == coloured


@pytest.mark.parametrize("command", ["check", "explain", "trim", "fit", "count"])
def test_piped_input_needs_no_dash(command):
    done = [
        subprocess.run([*COMMAND, command, *rest], input=LINE, capture_output=True, text=True)
        for rest in (["--method", "wire"], ["--method", "wire", "-"])
    ]
    assert done[0].returncode == 0
    assert done[0].stdout == done[1].stdout != ""


def test_no_file_at_a_terminal_is_a_usage_error():
    ours, theirs = pty.openpty()
    done = subprocess.run([*COMMAND, "audit"], stdin=theirs, capture_output=True, text=True)
    os.close(ours), os.close(theirs)
    assert done.returncode == 2
    assert "give a FILE, or pipe one in" in done.stderr


def test_a_long_audit_shows_progress_at_a_terminal():
    ours, theirs = pty.openpty()
    entry = json.dumps({"request": json.loads(LINE), "response": {"input_tokens": 8}}) + "\n"
    command = [*COMMAND, "audit", "--json"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=theirs, text=True) as process:
        while process.poll() is None and not select.select([ours], [], [], 0.1)[0]:
            process.stdin.write(entry)
            process.stdin.flush()
        out, _ = process.communicate()
    assert b" entries read" in os.read(ours, 4096)
    assert json.loads(out)["total"]["calls"] > 0
    os.close(ours), os.close(theirs)
