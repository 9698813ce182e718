"""On a machine with a GPU, every family's fit there must equal the CPU's."""

import importlib.util

import numpy as np
import pytest
from families_and_links import CASES, EVERY_FAMILY_AND_LINK, EVERY_LIKELIHOOD
from numpy.testing import assert_allclose

import linkfit as lf

HAS_CUPY = importlib.util.find_spec("cupy") is not None
on_a_gpu = pytest.mark.skipif(not HAS_CUPY, reason="needs CuPy and a GPU")


def assert_alike(fit, tolerance=1e-8):
    cpu, gpu = fit("cpu"), fit("cuda")
    assert_allclose(gpu.coef, cpu.coef, rtol=tolerance, atol=tolerance)
    assert_allclose(gpu.se, cpu.se, rtol=tolerance)
    assert_allclose([gpu.deviance, gpu.loglik], [cpu.deviance, cpu.loglik], rtol=tolerance)


@on_a_gpu
@pytest.mark.parametrize("options", [{}, {"cov": "HC3", "weights": "w"}, {"cluster": "g"}], ids=str)
@pytest.mark.parametrize("case", EVERY_FAMILY_AND_LINK, ids=str)
def test_the_gpu_gives_the_fit_of_the_cpu(case, options):
    data = case.simulate(rows=9_000).assign(w=[1, 2, 3] * 3_000)
    assert_alike(lambda device: case.fit(data, "x * f + z", device=device, **options))


@on_a_gpu
@pytest.mark.parametrize("case", EVERY_LIKELIHOOD, ids=str)
def test_the_gpu_fits_group_effects(case):
    data = case.simulate(rows=600, group_sd=0.6)
    assert_alike(lambda device: case.fit(data, "x + (1 | g)", device=device), 1e-5)


@on_a_gpu
@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
def test_the_gpu_handles_a_separated_huge_factor_in_a_stream(tmp_path):
    data = CASES["poisson-log"].simulate(rows=300_000, groups=3_000)
    data.assign(y=np.where(data["g"] == 7, 0, data["y"])).to_parquet(path := tmp_path / "rows.parquet")
    assert_alike(lambda device: lf.fit("y ~ x + f + C(g)", path, "poisson", stream=True, device=device))


@pytest.mark.skipif(HAS_CUPY, reason="CuPy is installed")
def test_without_cupy_the_error_says_how_to_install_it():
    with pytest.raises(lf.OptionError, match=r"linkfit\[cuda\]"):
        lf.fit("y ~ x", {"y": [1, 2, 4], "x": [1, 2, 3]}, device="cuda")
