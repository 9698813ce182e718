"""Surveys, tests and pooling from the command line."""

import pytest
from numpy.testing import assert_allclose

import linkfit as lf


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--cluster ses --cluster prog", {"cluster": ["ses", "prog"]}),
        ("--sampling-weights read --strata ses", {"sampling_weights": "read", "strata": "ses"}),
    ],
)
def test_a_design_has_flags(shell, flags, options):
    expected = lf.fit("write ~ math", "hsb.csv", **options)
    assert_allclose(shell.estimates(f"fit 'write ~ math' hsb.csv {flags}", "se"), expected.se)


def test_each_table_of_tests_has_a_command(shell):
    small, large = (lf.fit(f"write ~ {terms}", "hsb.csv", "poisson") for terms in ("math", "math * prog"))
    small.save("small.lf", data=True)
    large.save("large.lf", data=True)
    for line, expected in {
        "anova large.lf --type 3": large.anova(3)["pvalue"],
        "anova small.lf large.lf": lf.anova(small, large).pvalue,
        "drop1 large.lf": large.drop1()["pvalue"],
        "wald large.lf prog math:prog": large.wald(["prog", "math:prog"]).pvalue,
        "wald large.lf": large.wald().pvalue,
        "contrast large.lf '2 * math'": large.pvalue["math"],
        "overdispersion small.lf": small.overdispersion().pvalue,
    }.items():
        assert_allclose([row["pvalue"] for row in shell.json(line)], expected)
        assert shell.output(line)


def test_saved_fits_are_pooled(shell):
    data = lf.datasets.load("hsb")
    fits = [lf.fit("write ~ math", data.assign(math=data["math"].where(data.index > 30, guess))) for guess in (45, 60)]
    for number, fit in enumerate(fits):
        fit.save(f"{number}.lf")
    assert_allclose([row["fmi"] for row in shell.json("pool 0.lf 1.lf")], lf.pool(fits).tidy()["fmi"])
    assert_allclose(shell.json("aux 0.lf")[0]["upper"], fits[0].aux_intervals()["upper"])


def test_an_analysis_can_be_finished_from_saved_models(shell, folder):
    order = lf.Ordinal(order=["low", "middle", "high"])
    small, large = (lf.fit(f"ses ~ {terms}", "hsb.csv", order) for terms in ("math", "math + prog"))
    counts = lf.fit("write ~ math", "hsb.csv", "poisson")
    for name, fit in {"small": small, "large": large, "counts": counts}.items():
        fit.save(f"{name}.lf", data=True)
    for line, expected in {
        "compare small.lf large.lf": lf.compare(small, large)["aic"],
        "proportional-odds large.lf": large.proportional_odds()["pvalue"],
        "confint small.lf --method profile --level 0.9": small.confint(0.9, "profile")["lower"],
        "check counts.lf": counts.check()["pvalue"],
    }.items():
        assert_allclose([row[expected.name] for row in shell.json(line)], expected, rtol=1e-5)
        assert shell.output(line)
    assert shell.output("summary small.lf --plot coefficients=small.png").strip() == small.summary()
    assert (folder / "small.png").exists()
    assert shell.output("means counts.lf math --at math=40,60").startswith("By math:")
