import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from families_and_links import EVERY_FAMILY
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.meta.presenter import MetaPresenter
from linkfit.present.presenter import RegressionPresenter
from linkfit.ratings.presenter import PairedPresenter

KINDS = RegressionPresenter.plots | MetaPresenter.plots | PairedPresenter.plots


def suited(result):
    return result.presenter().suited()


def panels_of(result, kind, **options):
    return result.presenter().panels(kind, **options)


def only_series(result, kind, **options):
    (panel,) = panels_of(result, kind, **options)
    (table,) = panel.series.values()
    return table


def test_single_trials_are_drawn_as_each_levels_share():
    trials = pd.DataFrame({"arm": list("aaaabbbb"), "cured": [1, 0, 0, 0, 1, 1, 1, 0]})
    (panel,) = panels_of(lf.fit("cured ~ arm", trials, "binomial"), "effects", points=True)
    assert_allclose(panel.points[""][["x", "y"]], [[0, 0.25], [1, 0.75]])


def test_every_kind_draws_for_some_model_and_changes_no_setting(rates, herds, trials, league):
    programmes = lf.fit("prog ~ write", lf.datasets.load("hsb"), "multinomial")
    curve = lf.fit("accel ~ s(times)", lf.datasets.load("mcycle"))
    games = lf.datasets.load("football").assign(year=lambda games: games["season"].str[:4].astype(int))
    seasons = lf.paired(games, time="year", spreads={"ability": 0.8, "drift": 0.3}), lf.paired(games, by="season")
    arms = ("control_cases", "controls"), ("vaccinated_cases", "vaccinated")
    review = lf.meta_analysis(lf.datasets.load("bcg"), *arms, moderators="latitude", method="reml")
    results = (programmes, rates, herds, trials, league, curve, *seasons, review)
    kinds = {kind: result for result in reversed(results) for kind in suited(result)}
    assert KINDS.keys() - kinds.keys() == set()
    before = dict(matplotlib.rcParams)
    for kind, result in kinds.items():
        figure = result.plot(kind)
        assert plt.fignum_exists(figure.number)
        assert all(ax.has_data() and ax.get_xlabel() for ax in figure.axes if ax.xaxis.get_visible()), kind
        plt.close(figure)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_a_true_model_looks_true_in_every_family(case):
    fit = lf.fit(case.formula, case.simulate(rows=600, seed=1), case.family)
    panels = {kind: panels_of(fit, kind) for kind in suited(fit)}
    bins = pd.concat(panels["binned"][0].series)
    assert ((bins["lower"] < 0) & (bins["upper"] > 0)).mean() > 0.8
    assert (bins["y"].abs() / (bins["upper"] - bins["y"])).mean() > 0.2  # nor are the bars too long
    if "qq" in panels:
        points = panels["qq"][0].series[""]
        assert np.polyfit(points["x"], points["y"], 1)[0] == pytest.approx(1, abs=0.1)
    if "predictive" in panels:
        bars = panels["predictive"][0].table
        assert bars["observed"].between(bars["lower"], bars["upper"]).mean() > 0.8


def test_ratios_are_the_exponentiated_table(rates):
    table = only_series(rates, "ratios", level=0.9)
    assert table.index[-1] == "Sex = Male"
    assert_allclose(table, rates.tidy(exponentiate=True, level=0.9)[["estimate", "lower", "upper"]].iloc[1:])


def test_an_effect_curve_is_the_prediction_at_typical_or_given_values(wells):
    fit = lf.fit("switch ~ poly(dist, 2) + arsenic + assoc + educ", wells, "binomial")
    curve = only_series(fit, "effects", x="dist", at={"arsenic": 2})
    rows = pd.DataFrame({"dist": curve.index, "arsenic": 2, "assoc": "no", "educ": wells["educ"].median()})
    assert_allclose(curve, fit.predict(rows, interval="confidence"))
    assert (curve.index[0], curve.index[-1]) == (wells["dist"].min(), wells["dist"].max())


def test_an_interaction_gets_a_curve_for_each_level_by_default(wells):
    (ax,) = lf.fit("switch ~ assoc * dist", wells, "binomial").plot().axes
    assert ax.get_xlabel() == "dist"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no", "yes"]


def test_effects_with_an_exposure_are_rates(rates):
    table = only_series(rates, "effects", x="Sex", at={"Age": "50-54", "Region": "Rural"})
    assert table.loc["Female", "estimate"] == pytest.approx(np.exp(rates.coef["Intercept"]))


def test_a_rootogram_shows_zeros_that_the_model_lacks():
    rng = np.random.default_rng(1)
    y = rng.poisson(4, 500) * (rng.random(500) < 0.7)
    zeros = panels_of(lf.fit("y ~ 1", {"y": y}, "poisson"), "rootogram")[0].table.loc[0]
    assert zeros["observed"] == (y == 0).sum()
    assert zeros["estimate"] == pytest.approx(500 * np.exp(-y.mean()), rel=0.03)


def test_frequencies_plot_as_repeated_rows(wells):
    data = wells.head(300).assign(times=[1, 2, 4] * 100)
    short = lf.fit("switch ~ dist", data, "binomial", frequencies="times")
    long = lf.fit("switch ~ dist", data.loc[data.index.repeat(data["times"])], "binomial")
    assert_allclose(only_series(short, "binned"), only_series(long, "binned"), atol=1e-6)


def test_thinning_is_declared_and_keeps_the_most_influential_row():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=120_000), "y": rng.normal(size=120_000)})
    data.loc[12_346] = [4, 9]
    fit = lf.fit("y ~ x", data)
    (residuals,), (influence,) = panels_of(fit, "residuals"), panels_of(fit, "leverage")
    assert len(residuals.series[""]) == 5_000
    assert "5,000 of 120,000" in residuals.note
    assert len(influence.series[""]) < 6_000
    assert influence.named[0][0] == influence.series[""]["y"].idxmax() == 12_346
    assert_allclose(influence.series[""], fit.influence().loc[influence.series[""].index])


def test_the_forest_ends_with_the_pooled_odds_ratios(trials, trials_by_ml):
    for result in (trials, trials_by_ml):
        (forest,) = panels_of(result, "forest")
        drawn = [row.interval for row in forest.rows if row.kind in ("total", "prediction")]
        assert_allclose(drawn[: len(result.odds_ratios())], result.odds_ratios())


def test_the_ranking_is_the_default_for_games(league):
    (ax,) = league.plot(top=3).axes
    assert [text.get_text() for text in ax.get_yticklabels()] == list(league.ranking().index[:3])


def test_a_separated_coefficient_is_named_as_such():
    data = {"y": [0, 1, 0, 1, 1, 1], "g": list("aaaabb"), "x": [1, 2, 3, 1, 2, 3]}
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ g + x", data, "binomial")
    assert "no finite estimate →" in [text.get_text() for text in fit.plot("ratios").axes[0].texts]


@pytest.mark.parametrize("options", [{"kind": "ratios"}, {"kind": "effects", "x": "Age", "by": "=1+1"}])
def test_a_dollar_is_no_mathematics(odd_names, options):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        odd_names.plot(**options).savefig(picture := io.StringIO(), format="svg")
    assert "$^55-59$" in picture.getvalue()
    assert "_a|b" in picture.getvalue()


def test_a_given_axes_is_drawn_on(rates):
    figure, (left, right) = plt.subplots(1, 2)
    assert rates.plot("qq", ax=right) is figure
    assert right.has_data() and not left.has_data()
    assert plt.get_fignums() == [figure.number]
    with pytest.raises(lf.OptionError, match="has 3 panels, and ax= takes one"):
        rates.plot("effects", ax=left)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "rootgram"}, "Did you mean 'rootogram'"),
        ({"kind": "trace"}, "is for posteriors. This model has 'coefficients'"),
        ({"kind": "effects", "x": "sex"}, "Did you mean 'Sex'"),
        ({"kind": "ratios", "levle": 0.9}, "no option 'levle'. Did you mean 'level'"),
        ({"kind": "binned", "x": "Age"}, "not a column of numbers"),
    ],
)
def test_a_bad_request_names_the_way_out_and_opens_no_figure(rates, options, message):
    with pytest.raises(lf.LinkfitError, match=message):
        rates.plot(**options)
    assert not plt.get_fignums()


def test_a_model_without_rows_plots_its_estimates_only(rates, tmp_path):
    loaded = lf.load(rates.save(tmp_path / "model.lf"))
    assert loaded.plot().axes[0].get_xlabel() == "Rate ratio"
    with pytest.raises(lf.FitError, match="needs the rows"):
        loaded.plot("qq")
