"""Read a meta-analysis from a file of version 1, which knew only odds ratios and ready-made effects, with z tests."""

import re

import numpy as np

from linkfit.data.table import Table
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.reading import categories
from linkfit.meta.studies import Studies, columns_of_arms
from linkfit.model.problem import Problem
from linkfit.storage.archive import require
from linkfit.storage.results import required
from linkfit.storage.schema import FormulaRecord, Manifest, ReviewRecord, SettingsRecord

_MODERATORS = re.compile(r"\+ mean_effect:\((.*)\) \+ \(0 \+ (?:level \+ )?effect \| study\)$", re.DOTALL)
_PRIOR = re.compile(r"(\w+)\((.*)\)")


def review_record(manifest: Manifest) -> ReviewRecord:
    """The moderators' text is kept only inside that of the formula, and the priors only as the summary shows them."""
    studies, fit, posterior = required(manifest.studies, "studies"), manifest.fit, manifest.posterior
    found = _MODERATORS.search(manifest.model.formula.text)
    require(bool(found) == bool(studies.moderators), "its formula is not that of its meta-analysis")
    settings = None
    if posterior is not None:
        written = {name: match for name, text in posterior.priors if (match := _PRIOR.fullmatch(text))}
        priors = {name: (each[1], [float(x) for x in each[2].split(",") if x]) for name, each in written.items()}
        settings = SettingsRecord(priors=priors, chains=posterior.chains, sampler=posterior.sampler, seed=0)
    return ReviewRecord(
        measure="OR" if studies.from_counts else "given",
        exact=studies.bivariate,
        method=fit.method if fit else "bayes",  # type: ignore[arg-type]
        moderators=FormulaRecord(text=found[1], columns=studies.moderators) if found else None,
        quadrature=fit.quadrature if fit else None,
        settings=settings,
        count=len(manifest.model.groups["study"]),
        typical_variance=studies.typical_variance,
        corrected=studies.corrected,
        derived=studies.derived,
    )


def studies_of(problem: Problem, plan: AnalysisPlan) -> Studies:
    """From the model's own rows, which are all that such a file has."""
    table = problem.rows.part.table
    if plan.is_bivariate:
        arms = np.array([np.asarray(table[name]).reshape(2, -1) for name in ("events", "total")]).swapaxes(0, 1)
        columns, table = columns_of_arms(plan.measure, arms, plan.method), table.take(slice(table.rows // 2))
    else:
        columns = {"effect": np.asarray(table["estimate"]), "variance": 1 / np.asarray(table["precision"])}
    names = plan.moderators.predictor_columns if plan.moderators else ()
    moderators = Table({name: table.series[name] for name in names}, table.index)
    return Studies.of(plan.measure, categories(table, "study").tolist(), columns, moderators)
