import json
import shlex
import shutil
import warnings
from typing import NamedTuple

import pytest

import linkfit as lf
from linkfit.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Shell:
    """Runs a line as typed after `linkfit`, in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        with warnings.catch_warnings():
            warnings.simplefilter("always", lf.LinkfitWarning)
            status = main(shlex.split(line))
        return Outcome(status, *self.capsys.readouterr())

    def output(self, line):
        status, out, err = self(line)
        assert (status, err) == (0, "")
        return out

    def json(self, line):
        return json.loads(self.output(f"{line} --json"), parse_constant=pytest.fail)

    def estimates(self, line, column="estimate"):
        return [row[column] for row in self.json(line)["coefficients"]]

    def error(self, line):
        status, out, err = self(line)
        assert status != 0
        assert out == ""
        assert err.startswith("linkfit: error: ")
        assert err.count("\n") == 1
        assert "fault in linkfit" not in err
        return err


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a copy of each bundled data set."""
    for name in lf.datasets.catalogue().index:
        shutil.copy(lf.datasets.path(name), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LINKFIT_TRACEBACK", raising=False)
    return tmp_path


@pytest.fixture
def shell(capsys):
    return Shell(capsys)
