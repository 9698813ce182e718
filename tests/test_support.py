"""Every family with every term, verb and method either works or is refused with a way out.

`python tests/test_support.py` rewrites the tables in docs/support.md from what it finds.
"""

import re
import tempfile
import warnings
from functools import cache, cached_property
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
START = "<!-- What follows is generated. -->\n"
WAY_OUT = re.compile(r"\b([Uu]se|[Ss]ee|[Tt]ry|[Aa]dd|[Ff]it|[Pp]ass)\b")


def _columns():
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


SUBJECTS = _columns()


class Study:
    """One family's small data set, and the results that several cells share."""

    def __init__(self, case, folder):
        self.case, self.folder = case, folder
        self.data = case.simulate(rows=120, group_sd=0.6, groups=8).assign(o=lambda data: data["z"] / 20)

    def fitted(self, terms="x", **options):
        return self.case.fit(self.data, terms, **options)

    def sampled(self, terms="x"):
        formula = f"{self.case.outcome} ~ {terms}"
        return lf.sample(formula, self.data, self.case.family, chains=1, draws=30, warmup=30, seed=1, target_accept=0.6)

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


def _on_any(kind):
    """What every result has."""

    def on(action):
        return lambda study: action(getattr(study, kind))

    return {
        "confidence interval": on(lambda result: result.predict(interval="confidence")),
        "prediction interval": on(lambda result: result.predict(interval="prediction")),
        "marginal_effects": on(lambda result: result.marginal_effects()),
        "simulate": on(lambda result: result.simulate(2, seed=1)),
        "check": on(lambda result: result.check(20)),
        **{
            f"{name} residuals": on(lambda result, name=name: result.residuals(name))
            for name in ("deviance", "pearson", "response", "quantile")
        },
        "plot": on(_plotted),
        "report": lambda study: getattr(study, kind).report(study.folder / "report.html").stat().st_size,
        "save, load": lambda study: study.reloaded(getattr(study, kind)),
    }


def _on_fits(kind, smaller):
    def on(action):
        return lambda study: action(getattr(study, kind))

    return {
        "profile": on(lambda fit: fit.confint(method="profile", names=fit.coef.index[-1:])),
        "drop1": on(lambda fit: fit.drop1()),
        "anova": lambda study: lf.anova(study.fitted(smaller), getattr(study, kind)).pvalue,
        "influence": on(lambda fit: fit.influence()),
        "overdispersion": on(lambda fit: fit.overdispersion().pvalue),
    }


TABLES = {
    "Terms and verbs": {
        "fit": lambda study: study.fit,
        "fit, offset": lambda study: study.fitted("x + offset(o)"),
        "fit, group term": lambda study: study.multilevel,
        "fit, dispersion=": lambda study: study.fitted(dispersion="x"),
        "sample": lambda study: study.posterior,
        "sample, offset": lambda study: study.sampled("x + offset(o)"),
        "sample, group term": lambda study: study.sampled("x + (1 | g)"),
    },
    "Methods of `fit`": {
        "firth": lambda study: study.fitted(method="firth"),
        "poisson": lambda study: study.fitted(method="poisson"),
        "reml": lambda study: study.fitted("x + (1 | g)", method="reml"),
        "quadrature": lambda study: study.fitted("x + (1 | g)", quadrature=3),
        **{cov: lambda study, cov=cov: study.fitted(cov=cov) for cov in ("HC0", "HC1", "HC3")},
        "cluster": lambda study: study.fitted(cluster="g"),
        "stream": Study.streamed,
    },
    "On a fit": {
        **_on_any("fit"),
        **_on_fits("fit", smaller="1"),
    },
    "On a fit with a group term": _on_any("multilevel") | _on_fits("multilevel", smaller="x"),
    "On a posterior": {
        **_on_any("posterior"),
        "loo": lambda study: study.posterior.loo().elpd,
    },
}


def _outcome(cell, study):
    """Yes for finite numbers, or no for a refusal that has a way out. Anything else fails."""
    try:
        found = cell(study)
    except lf.LinkfitError as error:
        assert WAY_OUT.search(str(error).partition(". ")[2]), f"No way out in: {error}"
        return "**no**"
    values = pd.concat([found.coef, found.se]) if isinstance(found, lf.Fit | lf.Posterior) else found
    if isinstance(values, pd.DataFrame):  # a z or χ² test has infinite degrees of freedom
        values = values.drop(columns=["df", "df_resid"], errors="ignore")
    assert np.size(values) and values is not False and np.isfinite(np.asarray(values, float)).all(), values
    return "yes"


@cache
def rows_of(name):
    """For each table, this family's line of Markdown."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # So few rows and draws may rightly earn these.
        warnings.simplefilter("ignore", lf.ConvergenceWarning)
        warnings.simplefilter("ignore", lf.BoundaryWarning)
        study = Study(SUBJECTS[name], Path(folder))
        return {
            title: _line([name, *(_outcome(cell, study) for cell in cells.values())]) for title, cells in TABLES.items()
        }


def _line(cells):
    return f"| {' | '.join(cells)} |\n"


def _table(title, rows):
    return f"\n## {title}\n\n{_line(['family', *TABLES[title]])}{_line(['---'] * (1 + len(TABLES[title])))}{rows}"


@pytest.mark.parametrize("name", SUBJECTS)
def test_each_cell_works_or_is_refused_as_the_page_says(name):
    page = PAGE.read_text("utf-8")
    for title, row in rows_of(name).items():
        assert row in page.partition(_table(title, ""))[2].partition("\n\n")[0] + "\n", title


def test_every_family_is_exported_and_named_in_the_help(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    flags = capsys.readouterr().out
    for name, kind in FAMILIES.items():
        assert getattr(lf, kind.__name__) is kind
        assert f'"{name}"' in lf.fit.__doc__
        assert [word for word in (name, *kind.links) if word not in flags] == []


if __name__ == "__main__":
    tables = [_table(title, "".join(rows_of(name)[title] for name in SUBJECTS)) for title in TABLES]
    PAGE.write_text(PAGE.read_text("utf-8").partition(START)[0] + START + "".join(tables), "utf-8")
