import json
from typing import NamedTuple

import pytest
from tokguard._cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        try:
            status = main([str(argument) for argument in argv])
        except SystemExit as exit:
            status = exit.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Writes a file of bytes, or of JSON values, one a line, and returns its name."""

    def write(name, *contents):
        lines = (c if isinstance(c, bytes) else json.dumps(c).encode() + b"\n" for c in contents)
        (tmp_path / name).write_bytes(b"".join(lines))
        return name

    return write
