"""Every family, term and option works with every other, but for the exceptions that docs/support.md lists."""

import re
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES, EVERY_FAMILY
from matplotlib import pyplot

import linkfit as lf
from linkfit.cli import main
from linkfit.families import FAMILIES

PAGE = Path(__file__).parents[1] / "docs" / "support.md"
WAY_OUT = re.compile(r"\b([Uu]se|[Ss]ee|[Tt]ry|[Aa]dd|[Ff]it|[Pp]ass|[Ll]eave|[Gg]ive|[Cc]all)\b")

# So few rows and draws may rightly earn these.
pytestmark = pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning", "ignore::linkfit.BoundaryWarning")
BRIEF_SAMPLING = {"chains": 1, "draws": 30, "warmup": 30, "seed": 1, "target_accept": 0.6}


def _subjects():
    """A case for each family, with the trials and the link that give it the most to do."""
    cases = {case.family.name: case for case in reversed(EVERY_FAMILY)}
    cases = {name: cases[name] for name in FAMILIES} | {"binomial": CASES["binomial-logit-counts"]}
    others = {
        "binary": "binomial-logit",
        "multinomial probit": "multinomial-probit",
        "sequential ordinal": "ordinal-logit-sequential",
        "hurdle gamma": "hurdle-gamma",
        "negbin, dispersion=": "negbin-log-dispersion",
    }
    return cases | {title: CASES[name] for title, name in others.items()}


SUBJECTS = _subjects()


class Study:
    """One family's small data set, and the results that several cells share."""

    def __init__(self, case, folder):
        self.case, self.folder = case, folder
        self.data = case.simulate(rows=120, group_sd=0.6, groups=8).assign(o=lambda data: data["z"] / 20)

    def fitted(self, terms="x", **options):
        return self.case.fit(self.data, terms, **options)

    def sampled(self, terms="x"):
        formula = f"{self.case.outcome} ~ {terms}"
        return lf.sample(formula, self.data, self.case.family, **BRIEF_SAMPLING)

    def streamed(self):
        self.data.to_parquet(path := self.folder / "rows.parquet")
        return self.case.fit(path, "x", stream=True)

    @cached_property
    def fit(self):
        return self.fitted()

    @cached_property
    def multilevel(self):
        return self.fitted("x + (1 | g)", quadrature=1)

    @cached_property
    def posterior(self):
        return self.sampled()

    def reloaded(self, result):
        loaded = lf.load(result.save(self.folder / "model.lf"))
        np.testing.assert_allclose(loaded.predict(self.data), result.predict(self.data))
        return loaded


def _plotted(result):
    pyplot.close(figure := result.plot())
    return figure.axes[0].has_data()


def _on_any(study, result):
    """What every result has."""
    return {
        'interval="confidence"': lambda: result.predict(interval="confidence"),
        'interval="prediction"': lambda: result.predict(interval="prediction"),
        "marginal_effects": result.marginal_effects,
        "simulate": lambda: result.simulate(2, seed=1),
        "check": lambda: result.check(20),
        **{
            f'residuals("{name}")': lambda name=name: result.residuals(name)
            for name in ("deviance", "pearson", "response", "quantile")
        },
        "plot": lambda: _plotted(result),
        "report": lambda: result.report(study.folder / "report.html").stat().st_size,
        "save": lambda: study.reloaded(result),
    }


def _on_fits(study, fit, smaller):
    return _on_any(study, fit) | {
        'confint(method="profile")': lambda: fit.confint(method="profile", names=fit.coef.index[-1:]),
        "drop1": fit.drop1,
        "lf.anova": lambda: lf.anova(study.fitted(smaller), fit).pvalue,
        "influence": fit.influence,
        "overdispersion": lambda: fit.overdispersion().pvalue,
    }


def _trials(study, refused):
    """Each thing to try, under its name on the page. What needs a refused model is left out."""
    yield from {
        "lf.fit": lambda: study.fit,
        "offset": lambda: study.fitted("x + offset(o)"),
        "(1 | g)": lambda: study.multilevel,
        "dispersion=": lambda: study.fitted(dispersion="x"),
        "lf.sample": lambda: study.posterior,
        'method="firth"': lambda: study.fitted(method="firth"),
        'method="poisson"': lambda: study.fitted(method="poisson"),
        'method="reml"': lambda: study.fitted("x + (1 | g)", method="reml"),
        **{f'cov="{cov}"': lambda cov=cov: study.fitted(cov=cov) for cov in ("HC0", "HC1", "HC3")},
        "cluster=": lambda: study.fitted(cluster="g"),
        "stream=True": study.streamed,
    }.items()
    yield from _on_fits(study, study.fit, smaller="1").items()
    if "(1 | g)" not in refused:
        yield "quadrature=", lambda: study.fitted("x + (1 | g)", quadrature=3)
        yield from _on_fits(study, study.multilevel, smaller="x").items()
    if "lf.sample" not in refused:
        yield "offset", lambda: study.sampled("x + offset(o)")
        yield "(1 | g)", lambda: study.sampled("x + (1 | g)")
        yield "loo", lambda: study.posterior.loo().elpd
        yield from _on_any(study, study.posterior).items()


def _works(trial):
    """True for finite numbers, or False for a refusal that has a way out. Anything else fails."""
    try:
        found = trial()
    except lf.LinkfitError as error:
        assert WAY_OUT.search(str(error).partition(". ")[2]), f"No way out in: {error}"
        return False
    values = pd.concat([found.coef, found.se]) if isinstance(found, lf.Fit | lf.Posterior) else found
    if isinstance(values, pd.DataFrame):  # a z or χ² test has infinite degrees of freedom
        values = values.drop(columns=["df", "df_resid"], errors="ignore")
    assert np.size(values) and values is not False and np.isfinite(np.asarray(values, float)).all(), values
    return True


def _exceptions(heading):
    """Of each row of a section's table: the names in its first two cells, and whether the second says "all but"."""
    section = PAGE.read_text("utf-8").partition(f"## {heading}\n")[2].partition("\n## ")[0]
    for line in re.findall(r"^\| `.*", section, re.MULTILINE):
        first, second = (cell.replace("\\|", "|") for cell in line.split(" | ")[:2])
        yield re.findall("`(.+?)`", first), re.findall("`(.+?)`", second), second.startswith("all but")


def _refused_for(name):
    """What the page says that a subject cannot do."""
    family = SUBJECTS[name].family
    listed_as = "binary" if name == "binary" else family.name
    inside = getattr(family, "inner", None)
    refused = set()
    for features, families, all_but in _exceptions("By family"):
        for feature in features:
            follows_inner = inside is not None and feature in ("dispersion=", "overdispersion")
            if ((inside.name if follows_inner else listed_as) in families) != all_but:
                refused.add(feature)
    return refused | ({'method="poisson"'} if name == "multinomial probit" else set())


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_family_is_refused_only_what_the_page_says(name, tmp_path):
    refused = _refused_for(name)
    trials = _trials(Study(SUBJECTS[name], tmp_path), refused)
    assert [feature for feature, trial in trials if _works(trial) == (feature in refused)] == []


TERMS = ("(1 | g)", "s(x)", "strata(set)")
OPTIONS = {
    "cov=": {"cov": "HC3"},
    "cluster=": {"cluster": "g"},
    "sampling_weights=": {"sampling_weights": "w"},
    'method="firth"': {"method": "firth"},
    "penalty=": {"penalty": lf.ElasticNet(0.01)},
    "stream=True": {"stream": True},
}
VERBS = {"lf.sample": partial(lf.sample, **BRIEF_SAMPLING), "lf.fit_each": partial(lf.fit_each, by="half")}


def test_two_features_are_refused_together_only_where_the_page_says(tmp_path):
    data = CASES["binomial-logit"].simulate(rows=240, group_sd=0.6, groups=8).sort_values("g", ignore_index=True)
    data["set"] = data.groupby(["g", data.index // 4]).ngroup()
    data.assign(w=1 + data["set"] % 3, half=data.index % 2).to_parquet(path := tmp_path / "rows.parquet")

    def together(*pair):
        verb = next((VERBS[name] for name in pair if name in VERBS), lf.fit)
        formula = " + ".join(["y ~ z", *(name for name in pair if name in TERMS)])
        options = {key: value for name in pair for key, value in OPTIONS.get(name, {}).items()}
        return verb(formula, path, "binomial", **options).coef

    pairs = [pair for pair in combinations([*TERMS, *OPTIONS, *VERBS], 2) if pair != tuple(VERBS)]
    refused = {frozenset(pair) for pair in pairs if not _works(partial(together, *pair))}
    listed = {frozenset((one, other)) for (one,), others, _ in _exceptions("By term and option") for other in others}
    assert refused == listed


def test_a_survey_weight_is_never_offered_as_a_prior_weight():
    with pytest.raises(lf.OptionError, match=r"sampling_weights=\. Use lf\.fit"):
        lf.sample("y ~ 1", {"y": [0, 1], "w": [1, 2]}, "binomial", sampling_weights="w")


def test_every_family_is_exported_and_named_in_the_help(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    flags = capsys.readouterr().out
    for name, kind in FAMILIES.items():
        assert getattr(lf, kind.__name__) is kind
        assert f'"{name}"' in lf.fit.__doc__
        assert [word for word in (name, *kind.links) if word not in flags] == []
