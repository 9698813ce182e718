import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")


def arms_of(bcg):
    sides = {"control": ("control_cases", "controls"), "vaccine": ("vaccinated_cases", "vaccinated")}
    return pd.concat(
        pd.DataFrame({"study": bcg["trial"], "treatment": name, "quit": bcg[events], "n": bcg[total]})
        for name, (events, total) in sides.items()
    )


@pytest.mark.parametrize("method", ["reml", "common"])
@pytest.mark.parametrize("measure", ["OR", "RR", "RD", "IRR"])
def test_a_network_of_two_treatments_is_a_meta_analysis(link, pool, bcg, method, measure):
    data = bcg.assign(
        vaccinated_cases=[0, 0, *bcg["vaccinated_cases"][2:]], control_cases=[0, *bcg["control_cases"][1:]]
    )
    network = link(arms_of(data), reference="control", method=method, measure=measure)
    pair = pool(data, method=method, measure=measure, test="z")
    assert_allclose(network.tidy().iloc[0, :2], pair.tidy().iloc[0, :2], rtol=1e-5)
    assert network.heterogeneity()["q"] == pytest.approx(pair.heterogeneity()["q"])


def test_the_default_priors_do_not_favour_the_reference(link, smoking):
    few = smoking[smoking["study"].isin([2, 21, 22])].assign(
        quit=lambda arms: arms["quit"] // 4 + 1, n=lambda arms: arms["n"] // 4
    )
    first, second = (
        link(few, reference=name, draws=4000, seed=1).league() for name in ("no_contact", "grp_counseling")
    )
    assert_allclose(first[["estimate", "se"]], second[["estimate", "se"]], atol=0.04)


@pytest.mark.parametrize("options", [{"method": "reml"}, {"seed": 1}], ids=["fit", "posterior"])
def test_the_league_is_consistent_and_the_scores_average_a_half(link, options):
    result = link(**options)
    league = result.league()["estimate"].unstack().fillna(0.0).to_numpy()
    assert_allclose(league, league[:, [0]] - league[:, 0], atol=1e-12)
    higher, lower = (result.ranking(better)["score"] for better in ("higher", "lower"))
    assert higher.mean() == pytest.approx(0.5)
    assert_allclose(higher + lower, 1)
    assert higher.index[-1] == lower.index[0] == "no_contact"


def triangle(gap):
    """Three precise trials of each pair. B against C is `gap` more than the other two comparisons imply."""
    pairs = [("A", "B", 1.0), ("A", "C", 3.0), ("C", "B", gap - 2.0), ("A", "D", 1.0)] * 3
    rows = [
        (s, name, side * (d + 0.01 * s % 0.03), 1.0, 400)
        for s, (*names, d) in enumerate(pairs)
        for side, name in enumerate(names)
    ]
    return pd.DataFrame(rows, columns=["study", "treatment", "mean", "sd", "n"])


@pytest.mark.parametrize("options", [{"method": "common"}, {"method": "reml"}, {"seed": 1}], ids=str)
def test_inconsistency_sets_direct_against_indirect_evidence(options):
    table = lf.network_meta(triangle(1.5), "study", "treatment", ("mean", "sd", "n"), "A", **options).inconsistency()
    assert_allclose(table.loc[("C", "B"), ["direct", "indirect", "difference"]], [0.5, 2, -1.5], atol=0.05)
    assert table.loc[("C", "B"), "pvalue"] < 0.01
    assert table.loc[("D", "A")].notna().tolist() == [True, True, *[False] * 6]


def test_a_single_trial_gets_its_own_effects(link, smoking):
    result = link(smoking[smoking["study"] == 2], reference="no_contact")
    arms = smoking[smoking["study"] == 2].set_index("treatment")
    logits = np.log(arms["quit"] / (arms["n"] - arms["quit"]))
    assert result.coef["effect[ind_counseling]"] == pytest.approx(logits["ind_counseling"] - logits["no_contact"])
    assert result.heterogeneity()["df"] == 0


def test_an_arm_with_a_missing_value_takes_its_only_partner_with_it(link, smoking):
    result = link(smoking.assign(n=smoking["n"].mask(smoking.index == 0)), method="common")
    assert result.n_dropped == 2
    assert result.coef.equals(link(smoking[2:], method="common").coef)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda arms: arms[1:], r"study 1 \(row 1\) has only 'ind_counseling'"),
        (lambda arms: arms.assign(treatment=["x", "x", *arms["treatment"][2:]]), r"'x' occurs again in study 1"),
        (lambda arms: arms.assign(treatment=["x", "y", *arms["treatment"][2:]]), "links 'x', 'y' to"),
        (lambda arms: arms.assign(quit=[9999, *arms["quit"][1:]]), r"cannot exceed.*study 1 \(row 0\)"),
        (lambda arms: arms.assign(n=arms["n"] + 0.5), "whole counts.*study 1"),
    ],
)
def test_bad_input_names_the_study_or_the_treatments(link, smoking, change, words):
    with pytest.raises(lf.DataError, match=words):
        link(change(smoking), method="reml")


def test_a_standardized_difference_is_refused_and_not_taken_for_a_misspelling():
    with pytest.raises(lf.OptionError, match="on one scale"):
        lf.network_meta(lf.datasets.load("smoking"), "study", "treatment", ("quit", "n"), measure="SMD")


@pytest.mark.parametrize(("method", "verdict"), [("common", "failed"), ("reml", "note")])
def test_the_report_checks_heterogeneity(link, method, verdict):
    checks = {check.name: check.verdict for check in link(method=method).presenter().checks([])}
    assert checks["Heterogeneity"] == verdict


def test_the_overall_test_is_of_the_treatments_and_not_of_the_studies_levels(link):
    first, second = (link(method="reml", reference=name) for name in ("no_contact", "self_help"))
    assert first.wald().df == 3
    assert first.wald().statistic == pytest.approx(second.wald().statistic, rel=1e-4)
    assert_allclose(first.drop1()["pvalue"], first.pvalue[first.effect_names])
