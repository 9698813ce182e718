import os
import subprocess
import sys
from pathlib import Path

import pytest

import linkfit as lf

FIT = "fit 'Deaths ~ Age' vadeaths.csv"
LINKFIT = [sys.executable, "-m", "linkfit"]


def raising(error):
    def verb(**_):
        raise error

    return verb


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fti", "Did you mean 'fit'?"),
        ("fit 'Deaths ~ Age'", "required: FILE"),
        ("fit Deaths '~' Age vadeaths.csv", "Put quotes around a formula"),
        ("meta --control a,b --treated c,d trials.csv", "put the flags last"),
        ("fit 'Deaths ~ Agee' vadeaths.csv", "Did you mean 'Age'?"),
        ("fit 'Deaths ~ Age' vadeath.csv", "Did you mean 'vadeaths.csv'?"),
        (f"{FIT} --famly poisson", "Did you mean '--family'?"),
        (f"{FIT} --family poison", "Did you mean 'poisson'?"),
        (f"{FIT} --threads many", "--threads: invalid int value: 'many'"),
        (f"{FIT} --seed 1", "--seed is for a penalized fit"),
        (f"{FIT} --order a,b", "--order is for --family ordinal, not for the gaussian family"),
        (f"{FIT} --family poisson --theta 2", "--theta is for --family negbin"),
        (f"{FIT} --family hurdle --theta 2", "hurdle_negbin"),
        (f"{FIT} --family negbin --zero Age", "zero_inflated_negbin"),
        (f"{FIT} --family binomial --df 4", "--link robit"),
        (f"{FIT} --family poisson --link robit --df 4", "no link 'robit'"),
        (f"{FIT} --family multinomial --max-categories 3", "more than 3 categories"),
        ("fit 'prog ~ ses' hsb.csv --family multinomial --covariance free", "for the probit"),
        (f"{FIT} --exponentiate", "not the identity link"),
        (f"{FIT} --sheet 1", "is for workbooks"),
        ("example vadeath", "Did you mean 'vadeaths'?"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(shell, line, message):
    assert message in shell.error(line)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--save vadeaths.csv", "exists and is no"),
        ("--report ./vadeaths.csv", "exists and is no"),
        ("--report missing/page.html", "does not exist"),
        ("--save .", "is a folder"),
        ("--save out --report ./out", "both name"),
        ("--save-data", "needs --save"),
    ],
)
def test_a_bad_output_is_refused_before_fitting(shell, monkeypatch, flags, message):
    monkeypatch.setattr(lf, "fit", raising(AssertionError("fitted")))
    assert message in shell.error(f"{FIT} {flags}")


def test_control_characters_in_an_error_are_spelled_out(shell):
    assert r"--\x1b[2J\nx" in shell.error(f"{FIT} '--\x1b[2J\nx'")


def test_ctrl_c_ends_quietly(shell, monkeypatch):
    monkeypatch.setattr(lf, "fit", raising(KeyboardInterrupt))
    assert shell(FIT) == (130, "", "")


def test_a_fault_shows_its_traceback_only_on_request(shell, monkeypatch):
    monkeypatch.setattr(lf, "fit", raising(ZeroDivisionError("first line\nsecond")))
    status, _, err = shell(FIT)
    assert (status, err.count("\n")) == (1, 1)
    assert "ZeroDivisionError: first line" in err
    monkeypatch.setenv("LINKFIT_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        shell(FIT)


def test_a_closed_pipe_ends_quietly_and_the_model_is_still_saved():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*LINKFIT, "fit", "Deaths ~ Age", "vadeaths.csv", "--save", "model.lf"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert lf.load("model.lf").nobs == 20


def test_an_ascii_terminal_gets_escapes():
    Path("towns.csv").write_text("y,town\n1,Bern\n2,Bern\n3,Łódź\n5,Łódź\n", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*LINKFIT, "fit", "y ~ town", "towns.csv"], capture_output=True, env=environment, check=True)
    assert rb"town[T.\u0141\xf3d\u017a]" in done.stdout


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "linkfit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert "linkfit.cli" in done.stderr
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("line", ["fit --bogus", "fti", "predict m f --level 0.9", "fit y~x f --save-data"])
def test_a_usage_error_imports_nothing_heavy(line):
    code = f"import sys, linkfit.cli; print(linkfit.cli.main({line.split()}), 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2 False\n"
