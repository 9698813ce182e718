"""Each refusal runs in a process that is capped at a second of processor time and 200 MB of further memory."""

import io
import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linkfit as lf

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 41)), columns=["y", *(f"x{i}" for i in range(40))])
NUMBERS = np.arange(30_000)
LONG = pd.DataFrame({"y": np.sin(NUMBERS), "x": np.cos(NUMBERS), "id": NUMBERS, "shop": NUMBERS % 500})
SUM = " + ".join(WIDE.columns[1:])
SAVED = Path(__file__).parent / "storage" / "version_1" / "rebased.lf"


def load_claiming(folder, name, size=None, content=None):
    """Load a file whose directory claims this unpacked size for a member, or in which it has this content."""
    with zipfile.ZipFile(SAVED) as old, zipfile.ZipFile(path := Path(folder) / "large.lf", "w") as new:
        for member in old.namelist():
            new.writestr(member, content if content and member == name else old.read(member))
        new.getinfo(name).file_size = size or len(content)
    lf.load(path)


def long_header():
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def fitting(formula, data=WIDE, **options):
    return lambda _: lf.fit(formula, data, **options)


REFUSALS = {
    "power": (fitting(f"y ~ ({SUM}) ^ 20"), "more than 20,000 terms. Lower the power"),
    "product": (fitting(f"y ~ {SUM.replace('+', '*')}"), "more than 20,000 terms"),
    "length": (fitting("y ~ x0" + " + x1" * 50_000), "the limit is 200,000"),
    "brackets": (fitting(f"y ~ {'(' * 90_000}x0{')' * 90_000}"), "nested more than 50 deep"),
    "calls": (fitting(f"y ~ {'log(' * 5_000}x0{')' * 5_000}"), "nested more than 50 deep"),
    "signs": (fitting(f"y ~ I({'-' * 90_000}x0)"), "nested more than 50 deep"),
    "identifier": (fitting("y ~ C(id) * C(shop)", LONG), "If a column is an identifier"),
    "identifier and spline": (fitting("y ~ C(id):bs(x, df=200)", LONG), "If a column is an identifier"),
    "crossed splines": (fitting("y ~ bs(x, df=150):bs(id, df=150)", LONG), "The limit is 10,000"),
    "identifier as an effect": (fitting("y ~ (C(id) | shop)", LONG), "More than 30 effects"),
    "identifier as the outcome": (fitting("id ~ x", LONG, family="multinomial"), "more than 200 categories"),
    "degree": (fitting("y ~ poly(x, 100000)", LONG), "from 1 to 1,000"),
    "knots": (fitting(f"y ~ bs(id, knots={list(range(1, 3_000))})", LONG), "1,000"),
    "quadrature": (fitting("y > 0 ~ (1 | shop)", LONG[:2000], family="binomial", quadrature=10**6), "150 points"),
    "draws": (lambda _: lf.sample("y ~ x0", WIDE, draws=10**9), "the limit is 500,000,000"),
    "draws of effects": (lambda _: lf.sample("y ~ (1 | id)", LONG, draws=10**5), "the limit is 500,000,000"),
    "replicates": (lambda _: lf.fit("y ~ x0", WIDE).simulate(10**9), "the limit is 500,000,000"),
    "file": (lambda folder: load_claiming(folder, "parameters.npy", 2**40), "the limit is 8,589,934,592"),
    "manifest": (lambda folder: load_claiming(folder, "manifest.json", 2**30), "the limit is 536,870,912"),
    "array": (lambda folder: load_claiming(folder, "basis/replaced.npy", content=long_header()), "as long as its"),
}


def refuse_all(folder):
    import resource

    import psutil

    def give_up(*_):
        raise TimeoutError

    # Libraries and their buffers are loaded before the caps, so that those measure the refusal alone.
    lf.fit("y ~ bs(x0, df=4)", WIDE), lf.load(SAVED), lf.sample
    cap = psutil.Process().memory_info().vms + 200 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    signal.signal(signal.SIGPROF, give_up)
    found = {}
    for name, (attempt, _) in REFUSALS.items():
        signal.setitimer(signal.ITIMER_PROF, 1.0)
        try:
            attempt(folder)
            found[name] = [False, "no error"]
        except Exception as error:
            found[name] = [isinstance(error, lf.LinkfitError), f"{type(error).__name__}: {str(error)[-400:]}"]
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(json.dumps(found))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, __file__, str(tmp_path_factory.mktemp("limits"))]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", REFUSALS)
def test_input_past_a_limit_is_refused_within_the_caps(outcomes, name):
    is_linkfit_error, message = outcomes[name]
    assert is_linkfit_error and REFUSALS[name][1] in message, message


if __name__ == "__main__":
    refuse_all(sys.argv[1])
