"""Fits from several threads, after a fork and from a read-only install."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from families_and_links import CASES
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import linkfit as lf
from linkfit.numerics.threads import using_threads

POISSON = CASES["poisson-log"]


def work(seed):
    large = POISSON.fit(POISSON.simulate(rows=60_000, seed=seed, group_sd=0.3), "x + f + (1 | g)", quadrature=1)
    small = lf.sample(POISSON.formula, POISSON.simulate(seed=seed), "poisson", seed=seed)
    return [*large.coef, *large.se, *small.coef]


def blas_threads():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_fits_on_several_threads_give_the_same_answers_and_leave_blas_as_it_was():
    expected = [work(seed) for seed in range(4)]
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with using_threads(None):
            assert set(blas_threads().values()) == {1}
        with ThreadPoolExecutor(4) as pool:
            assert_array_equal(list(pool.map(work, range(4))), expected)
        with pytest.raises(lf.DataError):
            lf.fit("y ~ x", {"y": [-1, 2], "x": [1, 2]}, "poisson")
        assert blas_threads() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_fits_after_its_parent_has():
    expected = work(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(work, [1]).get(timeout=120), expected)


def test_a_large_fit_works_where_no_compiled_code_can_be_cached(tmp_path):
    package = shutil.copytree(Path(lf.__file__).parent, tmp_path / "linkfit", ignore=shutil.ignore_patterns("__py*"))
    # Root ignores permissions, but nobody can make a folder where a file is.
    for folder in package.glob("**/compiled"):
        (folder / "__pycache__").touch()
    nowhere = str(package / "py.typed")
    script = """
import numpy as np, linkfit as lf
print(lf.__file__, lf.fit("y ~ 1", {"y": np.arange(60_000) % 5}, "poisson").coef.iloc[0])
"""
    names = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    environment = os.environ | dict.fromkeys(names, nowhere) | {"PYTHONPATH": str(tmp_path)}
    source, intercept = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    assert Path(source).parent == package
    assert float(intercept) == pytest.approx(0.6931471805599453)
    assert not list(package.glob("**/*.nbi"))


def test_the_number_of_threads_may_be_a_numpy_integer(tmp_path):
    fit = lf.fit("y ~ 1", {"y": [1.0, 2.0, 6.0]}, threads=np.int64(2))
    assert lf.load(fit.save(tmp_path / "model.linkfit")).coef["Intercept"] == pytest.approx(3)
