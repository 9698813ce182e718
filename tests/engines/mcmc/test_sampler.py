import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_LIKELIHOOD
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.engines.mcmc import chains
from linkfit.engines.mcmc.samplers import SAMPLERS

HERDS = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"


@pytest.fixture(scope="module")
def cattle():
    return lf.datasets.load("cbpp")


@pytest.mark.parametrize("case", EVERY_LIKELIHOOD, ids=str)
def test_default_priors_pass_the_checks_and_stay_near_the_likelihood(case):
    data = case.simulate(rows=300)
    fit, posterior = case.fit(data), lf.sample(case.formula, data, case.family, draws=500, seed=1)
    assert posterior.converged
    slopes = [name for name in fit.coef.index if name != ("zero", "Intercept")]
    assert (abs(posterior.coef - fit.coef) / fit.se)[slopes].max() < 0.5
    assert_allclose(posterior.se[slopes], fit.se[slopes], rtol=0.2)


@pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")
@pytest.mark.parametrize("terms", ["(1 + x | g)", "(1 | g) + (x || h)", "(1 | h/g)", "(x | h) + (1 | k/g)"])
@pytest.mark.parametrize("name", ["negbin-log", "ordinal-logit", "multinomial-logit"])
def test_the_compiled_gradient_is_the_slope_of_the_density(name, terms, monkeypatch):
    made = []
    monkeypatch.setattr(chains.Chains, "warm_up", lambda self, *_: made.append(self))
    data = CASES[name].simulate(rows=90, group_sd=0.5).assign(h=np.arange(90) % 5, k=np.arange(90) % 10)
    lf.sample(f"y ~ x + {terms}", data, CASES[name].family, chains=1, draws=4, target_accept=0.8, seed=1)
    sampler = made[0]
    x = np.random.default_rng(0).normal(size=sampler.size)
    slopes = [(sampler.start_at(0, x + step) - sampler.start_at(0, x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))]
    sampler.start_at(0, x)
    assert_allclose(sampler.chains[0].state[1], slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")
def test_nested_spreads_that_trade_off_mix_well_in_one_run():
    rng, rows = np.random.default_rng(0), np.arange(360)
    place, brood = rows // 6, rows // 3
    level = 1.5 + 0.4 * rng.normal(size=60)[place] + 0.9 * rng.normal(size=120)[brood] + 0.5 * rng.normal(size=360)
    data = {"y": rng.poisson(np.exp(level)), "place": place, "brood": brood, "chick": rows}
    formula = "y ~ (1 | place) + (1 | brood) + (1 | chick)"
    table = lf.sample(formula, data, "poisson", target_accept=0.85, seed=1).tidy()
    assert table["ess_bulk"].min() > 500
    assert_allclose(table["mean"].iloc[0], lf.fit(formula, data, "poisson").coef["Intercept"], atol=0.02)


@pytest.mark.parametrize("sampler", ["nuts", "metropolis"])
def test_a_conjugate_posterior_is_matched(sampler):
    y = np.array([0.3, -1.1, 2.0, 0.9, 1.4, 0.2, 1.7])
    priors = {"Intercept": lf.Flat(), "sigma": lf.Flat()}
    posterior = lf.sample("y ~ 1", {"y": y}, priors=priors, sampler=sampler, draws=20_000, seed=3)
    exact = scipy.stats.t(5, y.mean(), np.sqrt(y.var() / 5))
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    assert_allclose(exact.cdf(np.quantile(posterior.draws["Intercept"], levels)), levels, atol=0.012)


def test_a_seed_gives_the_same_draws_on_any_number_of_threads(cattle):
    one, three = (lf.sample(HERDS, cattle, "binomial", seed=5, threads=threads) for threads in (1, 3))
    assert_array_equal(one.draws["sd(herd: Intercept)"], three.draws["sd(herd: Intercept)"])
    assert not np.array_equal(one.draws["Intercept"], lf.sample(HERDS, cattle, "binomial", seed=6).draws["Intercept"])


def test_nested_factors_need_no_long_trajectories():
    rng = np.random.default_rng(0)
    inner = np.repeat(np.arange(60), 20)
    y = rng.normal(size=12)[inner // 5] + rng.normal(size=60)[inner] + rng.normal(0, 0.3, len(inner))
    posterior = lf.sample("y ~ (1 | a/b)", {"y": y, "a": inner // 5, "b": inner % 5}, seed=1)
    assert posterior.converged
    assert posterior.to_arviz()["sample_stats"]["n_steps"].mean() < 20


def test_too_few_draws_fail_the_checks(cattle):
    with pytest.warns(lf.ConvergenceWarning, match="effective sample size"):
        assert not lf.sample(HERDS, cattle, "binomial", draws=30, seed=1).converged


def test_an_aliased_coefficient_is_nan_and_fails_no_check():
    data = CASES["poisson-log"].simulate().assign(twice=lambda frame: 2 * frame["x"])
    posterior = lf.sample("y ~ x + twice", data, "poisson", seed=1)
    assert posterior.aliased == ["twice"]
    assert np.isnan(posterior.tidy().loc["twice", "mean"])


def test_a_stated_prior_applies_to_a_coefficient_that_was_rebased():
    data = CASES["poisson-log"].simulate().assign(t=lambda frame: 1e9 + frame["x"])
    prior = lf.Normal(0, 0.05)
    far = lf.sample("y ~ t", data, "poisson", priors={"t": prior, "Intercept": lf.Flat()}, seed=1)
    near = lf.sample("y ~ x", data, "poisson", priors={"x": prior, "Intercept": lf.Flat()}, seed=1)
    assert far.coef["t"] == pytest.approx(near.coef["x"], abs=0.1 * near.se["x"])


def test_default_priors_follow_the_units_of_the_data():
    data = CASES["gaussian-identity"].simulate(rows=12)
    plain = lf.sample("y ~ x", data, seed=1).tidy()["q50"]
    scaled = lf.sample("y ~ x", data.assign(y=1e6 * data["y"], x=1e-3 * data["x"] + 5), seed=1).tidy()["q50"]
    assert_allclose(scaled[["x", "sigma"]], plain[["x", "sigma"]] * [1e9, 1e6], rtol=0.05)


@pytest.mark.parametrize(
    ("formula", "family", "priors", "words"),
    [
        ("y ~ x", "binomial", "flat", "separation"),
        ("n ~ (1 | g)", "poisson", "flat", "at least 4 informative levels of 'g'"),
        ("n ~ x", "negbin", {"theta": lf.Flat()}, "theta"),
    ],
)
def test_an_improper_posterior_is_refused(formula, family, priors, words):
    data = pd.DataFrame({"x": range(6), "y": [0, 0, 0, 1, 1, 1], "n": [3, 9, 1, 4, 8, 2], "g": [1, 1, 2, 2, 3, 3]})
    with pytest.raises(lf.FitError, match=words):
        lf.sample(formula, data, family, priors=priors)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priors": {"Intercep": lf.Normal()}}, "Did you mean 'Intercept'"),
        ({"priors": {"coef": lf.HalfNormal()}}, "can be negative"),
        ({"priors": {"coef": lf.StudentT(3)}}, "StudentTPrior"),
        ({"priors": {"sd": lf.LKJ()}}, "correlations"),
        ({"family": "quasibinomial"}, "betabinomial"),
        ({"draws": 10**9}, "limit"),
        ({"sampler": "gibbs"}, "nuts"),
    ],
)
def test_a_bad_option_names_the_way_out(cattle, options, words):
    with pytest.raises(lf.OptionError, match=words):
        lf.sample(HERDS, cattle, **{"family": "binomial"} | options)


def test_ctrl_c_stops_every_chain(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    data = CASES["poisson-log"].simulate(rows=20_000)
    lf.sample("y ~ x", data.head(50), "poisson", seed=1)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        lf.sample("y ~ x", data, "poisson", draws=5_000_000, threads=2)
    time.sleep(1)
    names = {frame.f_code.co_filename for frame in sys._current_frames().values()}
    assert chains.__file__ not in names


@pytest.mark.parametrize(("divergences", "acceptance"), [(0, 0.85), (1, 0.95)])
def test_a_second_run_takes_smaller_steps_only_after_a_divergence(divergences, acceptance):
    _, second, last = SAMPLERS["nuts"].schedules(10, True, None, None, None)
    assert second.after(divergences) == (500, 2, acceptance)
    assert last.after(divergences) == (1000, 4, 0.99)


def test_a_second_process_compiles_nothing_for_a_new_model(cattle):
    lf.sample(HERDS, cattle, "binomial", seed=1)
    script = """
import linkfit as lf
from linkfit.engines.mcmc.compiled.steps import advance
lf.sample("prog ~ write + (1 | ses)", lf.datasets.load("hsb"), "multinomial", seed=1)
print(len(advance.stats.cache_hits), len(advance.stats.cache_misses))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "0"]


def test_metropolis_stays_put_when_it_rejects_and_follows_no_gradient():
    walk = lf.sample("switch ~ dist", lf.datasets.load("wells"), "binomial", sampler="metropolis", draws=4000, seed=1)
    moved, statistics = np.diff(walk.draws["dist"]) != 0, walk.sampling.statistics
    assert_array_equal(moved, statistics["acceptance_rate"][:, 1:] == 1)
    assert 0.25 < moved.mean() < 0.45
    assert not statistics["n_steps"].any()


def test_metropolis_passes_its_checks_at_its_own_defaults(cattle):
    deaths = lf.datasets.load("vadeaths")
    walks = [
        lf.sample(HERDS, cattle, "binomial", sampler="metropolis", seed=1),
        lf.sample(
            "Deaths ~ Age + Region + Sex", deaths, "poisson", exposure="Population", sampler="metropolis", seed=1
        ),
    ]
    assert all(walk.converged for walk in walks)
