"""Rating tables, actual against expected, and Gini's index."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf

TARIFF = "claims ~ cut(age, [30, 50]) * gas + brand + power"


def portfolio(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"age": rng.uniform(18, 80, rows), "power": rng.integers(4, 10, rows), "region": rng.integers(9, size=rows)}
    )
    data = data.assign(brand=rng.choice(["B1", "B2", "B10"], rows), gas=rng.choice(["diesel", "petrol"], rows))
    data = data.assign(years=rng.uniform(0.1, 1, rows), times=rng.integers(1, 4, rows))
    rate = np.exp(0.1 * data["power"] - 0.02 * data["age"] + 0.4 * np.sin(data["region"]))
    return data.assign(claims=rng.poisson(data["years"] * rate))


def test_a_rows_rate_is_the_product_of_its_relativities():
    data = portfolio()
    fit = lf.fit(f"{TARIFF} + (1 | region)", data, "poisson", exposure="years")
    table = fit.relativities()
    factors = table["relativity"].to_dict()
    row = {"age": 60, "gas": "petrol", "brand": "B10", "power": 9, "region": 3, "years": 1}
    levels = row | {"age": "(50, inf]", "age:gas": "(50, inf]:petrol", "Base rate": ""}
    del levels["years"]
    assert np.prod([factors[pair] for pair in levels.items()]) == pytest.approx(fit.predict(row).item())
    assert list(table.loc["brand"].index) == ["B1", "B2", "B10"]
    assert_allclose(table["exposure"].groupby("variable").sum(), data["years"].sum())
    assert_allclose(table.loc["power", "exposure"], data.groupby("power")["years"].sum())


def test_exposure_may_be_an_offset_or_the_weight_of_a_rate():
    data = portfolio()
    fit = lf.fit(TARIFF, data, "poisson", exposure="years")
    offset = lf.fit(f"{TARIFF} + offset(log(years))", data, "poisson")
    rates = lf.fit(TARIFF, data.assign(claims=data["claims"] / data["years"]), "quasipoisson", weights="years")
    for other in (offset, rates):
        assert_allclose(
            other.relativities()[["relativity", "exposure"]], fit.relativities()[["relativity", "exposure"]]
        )
        assert_allclose(other.actual_expected(), fit.actual_expected())
        assert other.gini() == pytest.approx(fit.gini())


@pytest.mark.parametrize("role", ["frequencies", "sampling_weights"])
def test_a_row_that_stands_for_several_counts_as_they_would(role):
    data = portfolio(500)
    short = lf.fit(TARIFF, data, "poisson", exposure="years", **{role: "times"})
    long = lf.fit(TARIFF, data.loc[data.index.repeat(data["times"])], "poisson", exposure="years")
    assert_allclose(short.relativities()[["relativity", "exposure"]], long.relativities()[["relativity", "exposure"]])
    assert_allclose(short.actual_expected(data, by="brand"), long.actual_expected(by="brand"))
    assert short.gini() == pytest.approx(long.gini())


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 30))
def test_gini_is_the_share_of_claims_that_outrank_the_exposure_and_bins_lose_nothing(seed, bins):
    fit, held = lf.fit("claims ~ brand + power", portfolio(300), "poisson", exposure="years"), portfolio(200, seed)
    rates = fit.predict(held.assign(years=1)).to_numpy()
    order = np.sign(np.round(rates[:, None] - rates, 12))
    assert fit.gini(held) == pytest.approx(
        held["claims"] @ order @ held["years"] / held["claims"].sum() / held["years"].sum()
    )
    table = fit.actual_expected(held, bins=bins)
    assert (table["expected"] / table["exposure"]).is_monotonic_increasing
    assert_allclose(table.sum()[:3], [held["years"].sum(), held["claims"].sum(), fit.predict(held).sum()])


def test_streamed_and_loaded_models_give_the_same_tables(tmp_path, monkeypatch):
    monkeypatch.setattr("linkfit.data.streams.block_rows", lambda _: 400)
    data = portfolio()
    data.to_parquet(path := tmp_path / "d.parquet", row_group_size=400)
    fit, streamed = (lf.fit(TARIFF, rows, "poisson", exposure="years", stream=rows is path) for rows in (data, path))
    assert len(list(streamed.problem.rows)) > 1
    loaded = lf.load(streamed.save(tmp_path / "m.lf"))
    for other, rows in ((streamed, None), (loaded, data)):
        assert_allclose(other.relativities(data=rows), fit.relativities())
        assert_allclose(other.actual_expected(rows, by="age"), fit.actual_expected(by="age"))
        assert_allclose(other.actual_expected(rows), fit.actual_expected())
        assert_allclose(other.means("gas"), fit.means("gas"))
    assert loaded.relativities()["exposure"].isna().all()


def test_held_out_rows_may_have_new_levels_and_missing_values():
    fit, held = lf.fit(TARIFF, portfolio(), "poisson", exposure="years"), portfolio(300, seed=1)
    held.loc[:9, "brand"], held["region"] = "B99", held["region"].where(held.index < 290)
    with pytest.raises(lf.DataError, match="B99"):
        fit.gini(held)
    assert fit.gini(held, unknown="missing") == pytest.approx(fit.gini(held[10:]))
    table = fit.actual_expected(held, by="region", unknown="reference")
    assert table["exposure"].iloc[-1] == pytest.approx(held["years"][290:].sum())


def test_each_category_has_its_totals_and_no_rating_table():
    fit = lf.fit("brand ~ gas", portfolio(), "multinomial")
    assert_allclose(fit.actual_expected(by="gas")["ratio"], np.ones(6))
    for refused in (fit.relativities, fit.gini):
        with pytest.raises(lf.FitError):
            refused()


def test_the_report_of_a_tariff_has_its_rates_but_no_groups_name():
    data = portfolio(600).assign(region=lambda d: "agent " + d["region"].astype(str))
    page = lf.fit("claims ~ brand + (1 | region)", data, "poisson", exposure="years").presenter().page()
    assert list(page.rates[0].table.index) == ["Base rate", "brand = B1", "brand = B2", "brand = B10"]
    assert [picture.name for picture in page.rate_pictures] == ["relativities", "lift", "gini"]


def test_a_stated_reference_keeps_its_place_among_the_levels(tmp_path):
    formula = "claims ~ C(cut(age, [9, 30, 50]), reference='largest') + C(brand, reference='B10')"
    fit = lf.load(lf.fit(formula, portfolio(), "poisson", exposure="years").save(tmp_path / "m.lf"))
    table = fit.relativities()["relativity"]
    assert list(table.index.get_level_values("level")) == ["", "(9, 30]", "(30, 50]", "(50, inf]", "B1", "B2", "B10"]
    assert table["age", "(50, inf]"] == table["brand", "B10"] == 1


@pytest.mark.parametrize("term", ["band", "C(band, reference='25-34')"])
def test_bands_ascend_in_every_table_unless_an_order_is_declared(term):
    bands = ["<25", "25-34", "35-99", "100+"]
    data = pd.DataFrame({"band": bands * 5, "claims": np.arange(20) % 7})
    for order, frame in ((bands, data), (bands[::-1], data.astype({"band": pd.CategoricalDtype(bands[::-1])}))):
        fit = lf.fit(f"claims ~ {term}", frame, "poisson")
        assert fit.relativities().index.get_level_values(1)[1:].tolist() == order
        if order == bands or term == "band":
            assert fit.means("band").index.tolist() == fit.actual_expected(by="band").index.tolist() == order
