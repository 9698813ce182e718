"""What must not change a fit."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families_and_links import CASES, EVERY_FAMILY, EVERY_FAMILY_AND_LINK, EVERY_LIKELIHOOD
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.design import design

every_link = pytest.mark.parametrize("case", EVERY_FAMILY_AND_LINK, ids=str)
every_family = pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)


def assert_same_fit(first, second, rtol=1e-6):
    assert_allclose(first.coef, second.coef, rtol=rtol, atol=rtol / 10)
    assert_allclose(first.se, second.se, rtol=10 * rtol)
    assert_allclose([first.loglik, first.bic, first.deviance], [second.loglik, second.bic, second.deviance], rtol=rtol)


@every_link
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "g"}], ids=str)
def test_frequencies_give_the_same_fit_as_repeated_rows(case, options):
    data = case.simulate().assign(times=[1, 3, 0, 2] * 50)
    repeated = data.loc[data.index.repeat(data["times"])]
    assert_same_fit(case.fit(data, frequencies="times", **options), case.fit(repeated, **options))


@pytest.mark.parametrize("case", EVERY_LIKELIHOOD, ids=str)
@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_frequencies_give_the_same_multilevel_fit_as_repeated_rows(case):
    data, terms = case.simulate(group_sd=0.7).assign(times=[1, 1, 1, 2, 1] * 40), "x + (1 | g)"
    repeated = data.loc[data.index.repeat(data["times"])]
    short, long = case.fit(data, terms, frequencies="times", quadrature=1), case.fit(repeated, terms, quadrature=1)
    assert_same_fit(short, long, rtol=1e-4)


@every_family
def test_rows_with_no_weight_or_a_missing_value_add_nothing(case):
    data = case.simulate().assign(w=[0, 1, 1, 1] * 50)
    data.loc[1, "x"] = np.nan
    fit, clean = case.fit(data, weights="w"), case.fit(data.dropna().query("w > 0"))
    assert_same_fit(fit, clean)
    assert (fit.n_dropped, fit.df_resid) == (1, clean.df_resid)
    assert np.isnan(np.asarray(fit.predict())).reshape(200, -1).any(axis=1).nonzero()[0].tolist() == [1]


@every_link
@pytest.mark.parametrize("factor", [1e-8, 1e9])
def test_rescaling_a_column_rescales_only_its_coefficient(case, factor):
    data = case.simulate()
    plain, scaled = case.fit(data), case.fit(data.assign(x=data["x"] * factor))
    factors = [factor if "x" in np.atleast_1d(name) else 1 for name in plain.coef.index]
    assert_allclose(scaled.coef * factors, plain.coef, rtol=1e-6, atol=1e-7)
    assert_allclose(scaled.se * factors, plain.se, rtol=1e-5)


@every_family
def test_a_timestamp_in_an_interaction_fits_as_well_as_a_centred_column(case):
    data = case.simulate()
    plain, shifted = case.fit(data, "x * f"), case.fit(data.assign(x=1.7e9 + 1e3 * data["x"]), "x * f")
    assert not shifted.aliased
    assert_allclose(shifted.predict(), plain.predict(), rtol=1e-5)
    assert shifted.se[case.slope_name] * 1e3 == pytest.approx(plain.se[case.slope_name], rel=1e-5)


@every_family
def test_a_collinear_column_is_aliased_and_changes_nothing_else(case):
    data = case.simulate()
    fit, plain = case.fit(data, "x + z + I(x - 2 * z) + f"), case.fit(data, "x + z + f")
    assert {np.atleast_1d(name)[-1] for name in fit.aliased} == {"I(x - 2 * z)"}
    assert_allclose(fit.tidy().dropna(), plain.tidy(), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", [case for case in EVERY_FAMILY if case.family.name != "multinomial"], ids=str)
def test_an_offset_takes_its_share_from_the_coefficient(case):
    data = case.simulate()
    plain, offset = case.fit(data), case.fit(data, "x + f + offset(0.25 * x)")
    assert offset.coef[case.slope_name] == pytest.approx(plain.coef[case.slope_name] - 0.25)
    assert_allclose(offset.predict(data), plain.predict(data), rtol=1e-6)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.to_dict("list")])
def test_every_kind_of_table_gives_the_same_fit(convert):
    case = CASES["poisson-log"]
    data = case.simulate().assign(flag=lambda d: d["z"] > 0, f=lambda d: d["f"].mask(d.index == 3))
    fit, plain = case.fit(convert(data), "x * f + flag"), case.fit(data, "x * f + flag")
    pd.testing.assert_frame_equal(fit.tidy(), plain.tidy())
    assert_allclose(fit.predict(convert(data)), plain.predict())


@every_link
def test_the_compiled_pass_gives_the_array_passs_answers(case, monkeypatch):
    data = case.simulate().assign(w=[1, 2] * 100)
    plain = case.fit(data, weights="w", cov="HC1")
    effects, residuals = plain.marginal_effects(), plain.residuals()
    monkeypatch.setattr(design, "COMPILED_ROWS", 0)
    compiled = case.fit(data, weights="w", cov="HC1")
    assert_same_fit(compiled, plain, rtol=1e-8)
    assert_allclose(compiled.marginal_effects(), effects, rtol=1e-6, atol=1e-9)
    assert_allclose(compiled.residuals(), residuals, atol=1e-6)


@pytest.mark.parametrize("terms", ["x + (1 | g)", "x + (1 | g) + (0 + x | g) + (1 | f)"])
@pytest.mark.parametrize("case", EVERY_LIKELIHOOD, ids=str)
@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_the_compiled_pass_gives_the_same_multilevel_fit(case, terms, monkeypatch):
    data = case.simulate(group_sd=0.7)
    plain = case.fit(data, terms)
    monkeypatch.setattr(design, "COMPILED_ROWS", 0)
    assert_same_fit(case.fit(data, terms), plain, rtol=1e-4)


@pytest.mark.parametrize("name", ["binomial-logit", "negbin-log", "ordinal-probit"])
def test_threads_change_no_digit(name):
    data = CASES[name].simulate(rows=60_000, groups=50)
    one, several = (CASES[name].fit(data, "x * f + C(g)", threads=threads) for threads in (1, 2))
    assert_array_equal(one.tidy(), several.tidy())


@pytest.mark.parametrize("name", ["multinomial-logit", "multinomial-logit-counts"])
def test_the_poisson_form_gives_the_direct_fit(name):
    data = CASES[name].simulate().assign(w=[1, 2] * 100)
    assert_same_fit(CASES[name].fit(data, method="poisson", weights="w"), CASES[name].fit(data, weights="w"))


def test_the_poisson_table_refits_to_the_multinomials_slopes():
    direct = CASES["multinomial-logit-counts"].fit(CASES["multinomial-logit-counts"].simulate(rows=40), "x")
    long = lf.fit("count ~ C(row) + category * x", direct.poisson_table(), "poisson")
    assert long.coef["category[T.y2]:x"] == pytest.approx(direct.coef["y2", "x"])
    assert long.se["category[T.y2]:x"] == pytest.approx(direct.se["y2", "x"])
