import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import linkfit as lf
from linkfit.present.canvas import offscreen_figure

SHORT = {"chains": 2, "draws": 100, "seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning", "ignore::linkfit.BoundaryWarning")


def forest_of(result):
    return result.presenter().panels("forest")[0]


def test_the_forest_plot_has_the_numbers_of_the_fit(pool):
    fit = pool(method="reml", measure="RR", subgroup="allocation")
    rows, studies = forest_of(fit).rows, fit.studies()
    drawn = {row.label: row for row in rows if row.kind == "study"}
    assert (drawn["Aronson 1948"].left, drawn["Aronson 1948"].right) == (
        ["4/123", "11/139"],
        ["0.41 [0.13, 1.26]", "5.1%"],
    )
    assert_allclose([drawn[name].weight for name in studies.index], studies["weight"])
    totals = [row.interval for row in rows if row.kind in ("total", "prediction")]
    assert_allclose(
        totals, [*np.exp(fit.subgroups()[["estimate", "lower", "upper"]].to_numpy()), *fit.pooled().to_numpy()]
    )
    assert "I² = 92%" in forest_of(fit).footnotes[0]


def test_with_moderators_the_forest_plot_has_fitted_effects_and_no_mean(pool, bcg):
    fit = pool(method="reml", moderators="allocation")
    rows = forest_of(fit).rows
    assert {row.kind for row in rows} == {"study"}
    assert_allclose([row.fitted for row in rows], np.exp(fit.predict(bcg, interval="confidence")))


@pytest.mark.parametrize("options", [{"method": "dl"}, SHORT], ids=["normal", "exact"])
def test_a_trial_with_no_events_is_not_drawn_as_an_effect(pool, bcg, options):
    empty = bcg.copy()
    empty.loc[0, ["vaccinated_cases", "control_cases"]] = 0
    result = pool(empty, **options)
    first = forest_of(result).rows[0]
    assert (first.interval, first.right[0]) == (None, "not estimable")
    assert len(result.presenter().panels("funnel")[0].effects) == 12
    assert "1 study with no events" in result.summary()


@pytest.mark.parametrize("count", [3, 40])
def test_no_text_of_a_forest_plot_overlaps_another_or_leaves_the_figure(count):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"name": [f"{'A long name ' * (i % 6)}$_{i}$" for i in range(count)], "g": np.arange(count) % 2}
    )
    data = data.assign(m1=rng.normal(1e4, 900, count), m0=1e4, sd=1234.5, n=rng.integers(5, 2000, count))
    fit = lf.meta_analysis(data, ("m0", "sd", "n"), ("m1", "sd", "n"), "name", measure="MD", method="dl", subgroup="g")
    figure = offscreen_figure([forest_of(fit)])
    FigureCanvasAgg(figure).draw()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert all(box.count_overlaps([*boxes, figure.axes[0].bbox]) == 1 for box in boxes)


def test_a_bubble_plot_follows_the_predictions(pool):
    fit = pool(method="reml", moderators="latitude")
    curve = fit.presenter().panels("bubble")[0].curve
    assert_allclose(curve, np.exp(fit.predict({"latitude": curve.index}, interval="confidence")))


def test_a_common_effect_fails_its_check_where_the_studies_differ(pool):
    verdicts = [{each.name: each.verdict for each in pool(method=m).presenter().page().checks} for m in ("mh", "reml")]
    assert [each["Heterogeneity"] for each in verdicts] == ["failed", "note"]
    assert {"Small studies", "Each study left out"} <= set(verdicts[1])


MAKERS = {
    "subgroups": lambda pool, link: pool(method="mh", measure="RR", subgroup="allocation"),
    "moderators": lambda pool, link: pool(method="pm", moderators="0 + latitude + allocation"),
    "three levels": lambda pool, link: pool(method="reml", cluster="latitude"),
    "exact rates": lambda pool, link: pool(
        lf.datasets.load("bcg")[:4], measure="IRR", priors={"sd": lf.Exponential(3)}, **SHORT
    ),
    "filled": lambda pool, link: pool(method="dl", measure="RR").trim_and_fill(),
    "network": lambda pool, link: link(method="reml"),
    "sampled network": lambda pool, link: link(**SHORT),
    "accuracy": lambda pool, link: lf.diagnostic_meta(lf.datasets.load("ultrasound")[:8], study="study", **SHORT),
}


@pytest.fixture(scope="module", params=MAKERS)
def result(request, pool, link):
    return MAKERS[request.param](pool, link)


def test_a_saved_review_has_its_summary_without_its_rows_and_its_tables_with_them(result, tmp_path):
    bare, whole = (lf.load(result.save(tmp_path / f"{data}.lf", data=data)) for data in (False, True))
    assert bare.summary() == whole.summary() == result.summary()
    assert bare.rows is None
    names = ["studies", "leave_one_out", "inconsistency"][:: 2 if result.review.plan.moderators else 1]
    for name in filter(lambda name: hasattr(result, name), names):
        assert_frame_equal(getattr(whole, name)(), getattr(result, name)())
        with pytest.raises(lf.FitError, match="data=True"):
            getattr(bare, name)()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_review_of_one_study_is_saved_without_a_warning(tmp_path):
    fit = lf.meta_analysis({"effect": [0.3], "se": [0.1]}, estimate="effect", se="se", method="common")
    assert lf.load(fit.save(tmp_path / "one.lf")).summary() == fit.summary()


def test_a_report_speaks_of_studies_and_every_plot_can_be_drawn(result):
    page = result.presenter().page()
    told = " ".join([*page.story.sentences, *(f"{check.finding} {check.advice}" for check in page.checks)])
    assert not any(words in told for words in ("lf.sample", "group-level", "nan"))
    for picture in page.estimate_pictures:
        assert len(offscreen_figure(picture.panels).axes) == len(picture.panels)
