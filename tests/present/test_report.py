import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES, EVERY_FAMILY

import linkfit as lf
from linkfit.present.report import regression
from linkfit.present.wording import Interval, ratio, rounded


def page_of(result):
    return result.presenter().page()


def told(result):
    return "\n".join(regression.story(result).sentences)


def failures(result):
    return {check.name: check.advice for check in page_of(result).checks if check.verdict == "failed"}


def test_the_page_is_whole_and_keeps_names_as_text(odd_names, tmp_path):
    page = odd_names.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and "$n$ <b>" not in page
    assert r"$\frac$ &amp; &lt;script&gt;" in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    pictures = [base64.b64decode(link.partition(",")[2]) for link in links if link.startswith("data:image/svg+xml")]
    assert len(pictures) == len([link for link in links if not link.startswith("#")]) > 4
    assert "$n$ <b>" in "".join(ElementTree.fromstring(pictures[0]).itertext())
    assert not plt.get_fignums()


def test_a_report_never_overwrites_the_data(tmp_path):
    (path := tmp_path / "data.csv").write_text(text := "y,x\n1,1\n3,2\n2,3\n5,4\n")
    with pytest.raises(lf.LinkfitError, match="exists and is no"):
        lf.fit("y ~ x", path).report(path)
    assert path.read_text() == text


def test_a_rate_ratio_reads_as_a_percentage(rates):
    assert "The rate of Deaths is 44% higher for Sex = Male than for Female (95% interval 24% to 67%)." in told(rates)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ((0.8, 0.7, 0.9), ("20% lower", "95% interval 10% to 30%")),
        ((1.1, 0.9, 1.3), ("10% higher", "95% interval 10% lower to 30% higher")),
        ((3.0, 2.0, 4.5), ("3 times as high", "95% interval 2 to 4.5")),
    ],
)
def test_a_ratio_keeps_the_direction_of_each_limit(values, words):
    assert ratio(Interval(*values)) == words


@pytest.mark.parametrize(("terms", "link"), [("dist", "probit"), ("ns(dist, df=3)", "logit"), ("dist * educ", "logit")])
def test_a_coefficient_that_would_mislead_gives_way_to_the_average_effect(wells, terms, link):
    fit = lf.fit(f"switch ~ {terms}", wells, "binomial", link)
    points = -1000 * fit.marginal_effects().loc["dist", "estimate"]
    assert f"is {points:.2g} percentage points lower for each increase of 10 in dist" in told(fit)
    assert "odds" not in told(fit)


def test_a_crossing_interaction_is_told_level_by_level():
    data = pd.DataFrame({"a": list("ppqq") * 2, "b": list("uv") * 4, "y": [9, 19, 19, 9, 11, 21, 21, 11]})
    sentences = told(lf.fit("y ~ a * b", data))
    assert "where b = u, the mean of y is 10 higher for a = q than for p" in sentences
    assert "where b = v, the mean of y is 10 lower for a = q than for p" in sentences


def test_a_logarithm_is_told_by_doublings(wells):
    fit = lf.fit("switch ~ log(arsenic)", wells, "binomial")
    assert f"{100 * (2 ** fit.coef['log(arsenic)'] - 1):.0f}% higher for each doubling of arsenic" in told(fit)


def test_separated_and_aliased_coefficients_get_no_number():
    data = pd.DataFrame({"y": [0, 1, 0, 1, 1, 1], "g": list("aaaabb"), "x": [1, 2, 3, 1, 2, 3]}).eval("twice = 2 * x")
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ g + x + twice", data, "binomial")
    assert "g = b against a has no finite estimate" in told(fit)
    assert "twice cannot be told apart" in told(fit)
    assert "firth" in failures(fit)["Finite estimates"]
    (picture,) = (picture for picture in page_of(fit).estimate_pictures if picture.name == "effects")
    assert "blank where the model has no estimate" in picture.panels[-1].note
    assert picture.source


@pytest.mark.parametrize("case", [*EVERY_FAMILY, CASES["ordinal-probit"], CASES["gamma-inverse"]], ids=str)
def test_every_family_tells_of_each_predictor(case):
    page = page_of(lf.fit(case.formula, case.simulate(rows=400, seed=1), case.family))
    sentences = "\n".join(page.story.sentences)
    assert all(words in sentences for words in ("1 in x", "f = b", "f = c"))
    assert not re.search(r"\b(nan|inf|None)\b", sentences + " ".join(page.story.symbols), re.IGNORECASE)


def test_each_check_fails_on_the_fault_that_it_looks_for():
    rng = np.random.default_rng(1)
    x = rng.normal(size=600)
    counts = rng.poisson(np.exp(1 + 0.3 * x))

    def failing(y, family):
        return failures(lf.fit("y ~ x", {"x": x, "y": y}, family))

    assert not failing(counts, "poisson")
    assert "negbin" in failing(rng.negative_binomial(2, 0.3, 600), "poisson")["Dispersion"]
    assert "ZeroInflated" in failing(counts * (rng.random(600) < 0.7), "poisson")["Zeros"]
    assert "ns(x" in failing(x * x + rng.normal(size=600), "gaussian")["Binned residuals"]
    assert "student_t" in failing(rng.standard_t(2, 600), "gaussian")["Distribution"]
    assert "Influence" in failing(np.where(x == x.max(), 90, rng.normal(size=600)), "gaussian")
    grades = np.where(x + rng.logistic(size=600) < -1, 0, rng.integers(1, 3, 600))
    assert "nonparallel=['x']" in failing(grades, "ordinal")["Parallel slopes"]


def test_a_bend_that_the_fitted_value_hides_is_found_along_its_predictor():
    wells = lf.datasets.load("wells")
    page = page_of(lf.fit("switch ~ arsenic + dist + educ + assoc", wells, "binomial"))
    (failed,) = [check for check in page.checks if check.verdict == "failed"]
    assert re.search("along arsenic .* and educ", failed.finding) and "log(arsenic)" in failed.advice
    assert page.check_pictures[-1].panels[0].xlabel == "arsenic"
    assert not failures(lf.fit("switch ~ log(arsenic) + dist + ns(educ, df=3) + assoc", wells, "binomial"))


def test_bands_ascend_along_an_axis_unless_their_order_is_declared():
    policies, ages = lf.datasets.load("insurance"), ["<25", "25-29", "30-35", ">35"]
    for age, order in ((policies["Age"].astype(str), ages), (pd.Categorical(policies["Age"], ages[::-1]), ages[::-1])):
        fit = lf.fit("Claims ~ Age", policies.assign(Age=age), "poisson", exposure="Holders")
        for kind in ("effects", "means", "relativities", "actual_expected"):
            (panel,) = fit.presenter().panels(kind)
            assert list(next(iter(panel.series.values())).index) == order


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_shrinkage_in_small_groups_is_no_failure(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.arange(2100) // 3, "x": rng.normal(size=2100)})
    eta = data["x"] + 1.5 * rng.normal(size=700)[data["g"]] + rng.logistic(size=2100) * (family == "binomial")
    data["y"] = 1 * (eta > 0) if family == "binomial" else eta + rng.normal(size=2100)
    assert not failures(lf.fit("y ~ x + (1 | g)", data, family))


def test_a_posterior_reports_its_convergence(herds):
    page = page_of(herds)
    assert page.checks[0][:2] == ("Convergence", "passed")
    assert f"deviation of {rounded(np.median(herds.draws['sd(herd: Intercept)']))} on" in page.story.sentences[-1]
    with pytest.warns(lf.ConvergenceWarning):
        short = lf.sample("Deaths ~ Sex", lf.datasets.load("vadeaths"), "poisson", draws=30, seed=1)
    assert "more draws" in failures(short)["Convergence"]


def test_meta_analyses_and_games_have_their_own_sentences(trials, trials_by_ml, league):
    for result in (trials, trials_by_ml):
        fall = 100 * (1 - result.odds_ratios().loc["mean_effect", "estimate"])
        assert f"are {fall:.0f}% lower with treatment" in page_of(result).story.sentences[0]
    sentences = "\n".join(page_of(league).story.sentences)
    assert f"{league.abilities.idxmax()} has the highest ability" in sentences
    assert f"home is {np.exp(league.coef['advantage']):.2f} times as likely to win" in sentences


def test_a_report_without_rows_says_what_it_leaves_out(wells, tmp_path):
    loaded = lf.load(lf.fit("switch ~ assoc + poly(dist, 2)", wells, "binomial").save(tmp_path / "model.lf"))
    page = loaded.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "saved without its rows" in page
    assert "for assoc = yes than for no" in page
    assert "effect of dist, and its average effect needs the rows" in page


def test_the_manual_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "presenting.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"effects.png", "deaths.html", "models.tex", "models.csv"}


@pytest.mark.parametrize("y", [[2.0, 4.0], [2.0, 4.0, 6.0, 8.0]])
def test_an_exact_fit_is_reported_without_residuals(y):
    page = page_of(lf.fit("y ~ x", {"x": np.divide(y, 2), "y": y}))
    assert page.story.sentences[0].startswith("The mean of y is 2 higher")
    assert not [check for check in page.checks if check.verdict == "failed"]


def test_a_posteriors_report_gives_its_loo(herds):
    (check,) = (check for check in page_of(herds).checks if check.name == "Leave-one-out")
    assert f"elpd of {herds.loo().elpd:.1f}" in check.finding


def test_a_row_that_sways_a_posterior_fails_the_loo_check():
    data = pd.DataFrame({"y": [3, 4, 2, 5, 3, 4, 2, 3, 4, 90]})
    assert "pareto_k" in failures(lf.sample("y ~ 1", data, "poisson", seed=1))["Leave-one-out"]


def test_a_meta_analysis_does_not_read_out_its_mean_in_the_year_0(tmp_path):
    trials = lf.datasets.load("betablockers").assign(year=range(1970, 1992))
    arms = {arm: (f"{arm}_deaths", f"{arm}_total") for arm in ("control", "treated")}

    def page(data):
        fit = lf.meta_analysis(data, **arms, method="ml", model="normal", moderators="year")
        return fit.report(tmp_path / "report.html").read_text("utf-8")

    text = page(trials)
    assert "depends on the moderators" in text
    assert "On average" not in text
