"""What the file of a meta-analysis holds beyond its model. The model's terms are built again from its plan."""

from dataclasses import astuple
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from linkfit.families.reported import KnownVariance
from linkfit.formula.reading import read_formula
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.estimators.solution import Estimator
from linkfit.meta import version_1
from linkfit.meta.fitting import estimator_of
from linkfit.meta.plan import AnalysisPlan, find_measure
from linkfit.meta.reading import label_index
from linkfit.meta.results import MetaEstimates
from linkfit.meta.specification import review_specification
from linkfit.meta.studies import Studies
from linkfit.meta.synthesis import Review, Synthesis
from linkfit.model.parameter_table import spelled
from linkfit.model.priors import PRIORS
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.results.settings import SamplerSettings
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.frames import restore_frame, store_frame, store_table
from linkfit.storage.models import store_formula
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import Manifest, ReviewRecord, RowsRecord, SettingsRecord, TableRecord

_ROWS = "studies/"  # starts the names of the arrays of the studies' data
_NUMBERS = ("count", "typical_variance", "corrected", "silent", "filled", "most_arms", "level_sd")


class SynthesisCodec(Codec):
    """Adds how the studies were analysed, the tables of the summary and, with the rows, the studies' data."""

    families = (KnownVariance,)
    columns: ClassVar[tuple[str, ...]]  # those that the studies' data must have

    def store(self, result: Any, arrays: Writer) -> dict[str, Any]:
        result.summary()  # which computes the tables that are kept
        review, plan, derived = result.review, result.review.plan, result.derived
        if derived:
            arrays.put("draws/studies", np.array(list(derived.values())))
        record = ReviewRecord(
            measure=plan.measure.name,
            exact=plan.is_exact,
            method=plan.method,
            test=plan.test,
            moderators=plan.moderators and store_formula(plan.moderators),
            subgroup=plan.subgroup,
            cluster=plan.cluster,
            quadrature=plan.quadrature,
            settings=_store_settings(plan.settings) if plan.is_sampled else None,
            treatments=list(review.treatments),
            derived=list(derived),
            tables={name: store_table(table) for name, table in result.kept.items() if name not in result.unsaved},
            **{name: getattr(review, name) for name in _NUMBERS},
        )
        return {"review": record}

    def store_rows(self, result: Synthesis, arrays: Writer) -> dict[str, Any]:
        rows = result.require_studies("save(data=True)")
        frame = rows.frame if isinstance(rows, Studies) else rows
        return super().store_rows(result, arrays) | {"study_rows": store_frame(frame, arrays, _ROWS)}

    def record(self, manifest: Manifest) -> ReviewRecord:
        return required(manifest.review, "review")

    def review(self, manifest: Manifest) -> Review:
        record = self.record(manifest)
        written = record.moderators
        moderators = None if written is None else read_formula(written.text, written.columns, sides=1)
        options = (record.subgroup, record.cluster, record.quadrature, _restore_settings(record.settings))
        plan = AnalysisPlan(
            find_measure(record.measure), record.exact, record.method, record.test, moderators, *options
        )
        require(plan.is_sampled == (manifest.fit is None), "its method does not suit its kind")
        return Review(plan, treatments=tuple(record.treatments), **{name: getattr(record, name) for name in _NUMBERS})

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        rows = None
        if manifest.study_rows is not None:
            rows = restore_frame(manifest.study_rows, arrays, _ROWS)
            require(set(self.columns) <= set(rows), "its studies lack a column")
        kept = {name: _restore_table(table) for name, table in self.record(manifest).tables.items()}
        return {"review": self.review(manifest), "rows": rows, "kept": kept}


class MetaCodec(SynthesisCodec):
    """Adds, for a posterior, the draws of each study's effect."""

    prefix = "meta_"
    columns = ("study", "effect", "variance")

    def record(self, manifest: Manifest) -> ReviewRecord:
        return super().record(manifest) if manifest.studies is None else version_1.review_record(manifest)

    def specification(self, manifest: Manifest) -> Specification:
        return review_specification(self.review(manifest).plan, manifest.model.variables)

    def estimator(self, manifest: Manifest, estimate: Estimate) -> Estimator:
        plan = self.review(manifest).plan
        common = (estimate.parameters[0], estimate.covariance.diagonal()[0]) if plan.method == "mh" else None
        return estimator_of(plan, estimate.model.spec, common)

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        arguments = super().restore(manifest, found, arrays)
        if arguments["rows"] is not None:
            arguments["rows"] = Studies(arguments["review"].plan.measure, arguments["rows"])
        if manifest.posterior is None:
            return arguments
        names, has_mean = self.record(manifest).derived, "mean_effect" in found.model.parameter_table.names
        require("new_effect" in names or not has_mean, "it has no draws of a new study's effect")
        values = arrays.array("draws/studies", [len(names), manifest.posterior.chains * manifest.posterior.draws])
        return arguments | {"derived": dict(zip(names, values, strict=True))}

    def restore_problem(self, record: RowsRecord, arrays: Reader, result: MetaEstimates) -> Problem:
        problem = super().restore_problem(record, arrays, result)
        if result.rows is None:
            result.rows = version_1.studies_of(problem, result.review.plan)
        return problem


def _restore_table(record: TableRecord) -> pd.DataFrame:
    return pd.DataFrame(record.values, label_index(record.index), record.columns, dtype=float)


def _store_settings(settings: SamplerSettings) -> SettingsRecord:
    fields = {name: getattr(settings, name) for name in SettingsRecord.model_fields}
    if settings.priors is not None and not isinstance(settings.priors, str):
        stated = settings.priors.items()
        fields["priors"] = {spelled(name): (type(prior).__name__, list(astuple(prior))) for name, prior in stated}
    return SettingsRecord(**fields)


def _restore_settings(record: SettingsRecord | None) -> SamplerSettings:
    if record is None:
        return SamplerSettings()
    fields = record.model_dump()
    if isinstance(record.priors, dict):
        fields["priors"] = {name: PRIORS[kind](*values) for name, (kind, values) in record.priors.items()}
    return SamplerSettings(**fields)
