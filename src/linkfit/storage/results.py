"""Each kind of result, to and from a manifest and its arrays."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, Generic, TypeVar

import numpy as np

from linkfit.families.base import Family
from linkfit.inference.absorbed import AbsorbedEstimate
from linkfit.inference.checking.variance_explained import VarianceShares
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.estimators.smooth_tests import SmoothTest
from linkfit.inference.estimators.solution import Estimator, Statistics
from linkfit.inference.margins.columns import ColumnSummary, summarized_names
from linkfit.inference.testing.overdispersion import Verdict
from linkfit.model.omissions import Omissions
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.results.base import Result
from linkfit.results.fit import FitResult
from linkfit.results.margins import Margins
from linkfit.results.posterior import PosteriorResult, Sampling
from linkfit.storage import covariances, estimates, estimators, models, rows
from linkfit.storage.absorbed import kept_positions
from linkfit.storage.archive import FLOAT, INTEGER, TRUTH, Reader, Writer, require
from linkfit.storage.schema import (
    FORMAT,
    VERSION,
    ColumnSummaryRecord,
    FitRecord,
    Manifest,
    OmittedRecord,
    PosteriorRecord,
    RowsRecord,
    StatisticsRecord,
)

Part = TypeVar("Part")
Stored = TypeVar("Stored", bound=Result)

_STATISTIC_TYPES = {"f": FLOAT, "i": INTEGER, "b": TRUTH}


class Codec(Generic[Stored]):
    """Writes and reads what one kind of analysis holds beyond its model and estimates. A regression has no more."""

    prefix = ""  # of the manifest's `kind`
    families: tuple[type[Family], ...] = ()  # those that only this kind of analysis uses

    def kind(self, result: type[Result]) -> str:
        """The manifest's `kind` for a class of results."""
        return self.prefix + ("fit" if issubclass(result, FitResult) else "posterior")

    def store(self, result: Stored, arrays: Writer) -> dict[str, Any]:
        """Further fields of the manifest."""
        return {}

    def store_rows(self, result: Stored, arrays: Writer) -> dict[str, Any]:
        """The manifest's `rows`, and any other fields that are written only if the data were asked for."""
        return {"rows": rows.store_rows(result.require_rows("save(data=True)"), arrays)}

    def specification(self, manifest: Manifest) -> Specification:
        """The model's terms and family, which by default are read from its formula's text."""
        return models.restore_specification(manifest.model, self.families)

    def estimator(self, manifest: Manifest, estimate: Estimate) -> Estimator:
        """How a fit was made."""
        return estimators.restore_estimator(required(manifest.fit, "fit"), estimate.model.spec)

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        """Further arguments of the result's class."""
        return {}

    def restore_problem(self, record: RowsRecord, arrays: Reader, result: Stored) -> Problem:
        """The model with its rows, from what `store_rows` wrote."""
        return rows.restore_problem(record, arrays, result)


# For each `kind` of manifest, the class of its results and their codec.
Kinds = Mapping[str, tuple[Any, Codec]]


def store_result(result: Result, codec: Codec, arrays: Writer, with_rows: bool) -> Manifest:
    """Put a result's arrays in the file, and give its manifest."""
    parts: dict[str, Any] = {"model": models.store_model(result.model, codec.families)}
    if isinstance(result, Margins) and (columns := result.column_summaries) is not None:
        parts["column_summaries"] = {name: ColumnSummaryRecord(**each._asdict()) for name, each in columns.items()}
    if with_rows:
        parts |= codec.store_rows(result, arrays)
    if isinstance(result, FitResult):
        parts["fit"] = _store_fit(result, arrays, with_rows)
    elif isinstance(result, PosteriorResult):
        parts["posterior"] = _store_posterior(result, arrays)
    if result.model.groupings and result.has_variance_shares:
        arrays.put("variance_shares", np.array(result.variance_shares))
    return Manifest(
        format=FORMAT,
        version=VERSION,
        linkfit=version("linkfit"),
        kind=codec.kind(type(result)),  # type: ignore[arg-type]
        nobs=result.nobs,
        omitted=_store_omitted(result.omitted),
        separating_directions=estimates.store_base_estimate(result.estimate, arrays),
        **parts,
        **codec.store(result, arrays),
    )


def restore_result(manifest: Manifest, arrays: Reader, kinds: Kinds) -> Result:
    kind, codec = kinds[manifest.kind]
    model = models.restore_model(manifest.model, codec.specification(manifest))
    found = estimates.restore_base_estimate(model, manifest.separating_directions, arrays)
    restore = partial(_restore_fit, codec) if issubclass(kind, FitResult) else _restore_posterior
    result = restore(kind, manifest, found, arrays, **codec.restore(manifest, found, arrays))
    if (columns := manifest.column_summaries) is not None:
        require(list(columns) == summarized_names(model), "its columns' summaries are not those of its formula")
        require(all(each.grid or each.levels for each in columns.values()), "a column's summary is empty")
        result.column_summaries = {name: ColumnSummary(**dict(each)) for name, each in columns.items()}
    if arrays.has("variance_shares"):
        result.variance_shares = VarianceShares(*arrays.array("variance_shares", [3]).tolist())
    if manifest.rows is not None:
        result.problem = codec.restore_problem(manifest.rows, arrays, result)
    return result


def required(record: Part | None, name: str) -> Part:
    """A part of the manifest that this kind of result must have."""
    if record is None:
        raise ValueError(f"its manifest has no {name}")
    return record


def _store_omitted(omitted: Omissions) -> OmittedRecord:
    return OmittedRecord(
        missing=omitted.missing,
        columns=omitted.columns,
        marks=[(*key, count) for key, count in omitted.marks.items()],
        unexposed=omitted.unexposed,
        weightless=omitted.weightless,
        outside=omitted.outside,
    )


def _restore_omitted(record: OmittedRecord) -> Omissions:
    marks = Counter({(column, mark): count for column, mark, count in record.marks})
    return Omissions(
        record.missing, Counter(record.columns), marks, record.unexposed, record.weightless, record.outside
    )


def _store_fit(fit: FitResult, arrays: Writer, with_rows: bool) -> FitRecord:
    estimate = fit.estimate
    estimates.store_estimate(estimate, arrays)
    arrays.put("aux_covariance", fit.aux_covariance)
    if fit.spread_profile is not None:
        arrays.put("spread_profile", fit.spread_profile)
    statistics = {name: getattr(fit.measures, name) for name in StatisticsRecord.model_fields}
    covariance = estimate.covariance.kept if isinstance(estimate, AbsorbedEstimate) else estimate.covariance
    return FitRecord(
        **estimators.store_estimator(fit.estimator),
        df=covariance.df.value,
        satterthwaite=covariances.store_degrees_of_freedom(covariance.df, arrays),
        covariance=covariances.store_covariance(covariance, arrays, with_rows),
        statistics=StatisticsRecord(**statistics),
        null_deviance=fit.null_deviance,
        maximal_loglik=None if math.isnan(fit.maximal_loglik) else fit.maximal_loglik,
        overdispersion=fit.overdispersion_verdict,
        remarks=fit.remarks,
        smooths=[*fit.smooth_tests] or None,
    )


def _restore_fit(
    codec: Codec, kind: type[FitResult], manifest: Manifest, found: BaseEstimate, arrays: Reader, **extras: Any
) -> FitResult:
    """A fit, with the saved values in place of those that it would compute from its rows."""
    record, model, omitted = required(manifest.fit, "fit"), found.model, _restore_omitted(manifest.omitted)
    require(bool(record.statistics.points) == bool(model.groupings), "its method does not suit its formula")
    size = len(kept_positions(arrays, model.parameter_table.size))
    covariance = covariances.restore_covariance(record.covariance, arrays, size)
    df = covariances.restore_degrees_of_freedom(record.df, arrays, size)
    if record.satterthwaite:
        df = covariances.restore_satterthwaite(covariance, arrays)
    estimate = estimates.restore_estimate(found, replace(covariance, df=df), arrays)
    fit = kind(estimate, codec.estimator(manifest, estimate), manifest.nobs, omitted, None, **extras)
    fit.measures = Statistics(**record.statistics.model_dump())
    fit.remarks, fit.null_deviance = record.remarks, record.null_deviance
    if record.maximal_loglik is not None:
        fit.maximal_loglik = record.maximal_loglik
    fit.overdispersion_verdict = Verdict(*record.overdispersion) if record.overdispersion else None
    shape = [len(model.family.constants)] * 2
    fit.aux_covariance = (
        arrays.array("aux_covariance", shape) if arrays.has("aux_covariance") else np.full(shape, np.nan)
    )
    fit.spread_profile = arrays.array("spread_profile", [len(fit.varcomp), 2]) if arrays.has("spread_profile") else None
    fit.smooth_tests = [SmoothTest(*each) for each in record.smooths or ()]
    names = [curve.name for curve in model.parameter_table.curves]
    require([test.name for test in fit.smooth_tests] == names, "its smooths' tests are not those of its formula")
    return fit


def _store_posterior(posterior: PosteriorResult, arrays: Writer) -> PosteriorRecord:
    sampled, sampling = posterior.estimate, posterior.sampling
    estimates.store_draws(sampled, arrays)
    types = {name: _STATISTIC_TYPES[values.dtype.kind] for name, values in sampling.statistics.items()}
    for name, dtype in types.items():
        arrays.put(f"sampler/{name}", sampling.statistics[name], dtype)
    return PosteriorRecord(
        sampler=sampling.sampler,  # type: ignore[arg-type]
        chains=sampled.chains,
        draws=len(sampled.values.parameters) // sampled.chains,
        warmup=sampling.warmup,
        thin=sampling.thin,
        prior_only=sampling.prior_only,
        priors=list(sampling.priors),
        statistics=types,  # type: ignore[arg-type]
    )


def _restore_posterior(
    kind: type[PosteriorResult], manifest: Manifest, found: BaseEstimate, arrays: Reader, **extras: Any
) -> PosteriorResult:
    record = required(manifest.posterior, "posterior")
    require(record.statistics.get("diverging") == TRUTH, "it has no record of divergences")
    shape = [record.chains, record.draws]
    statistics = {name: arrays.array(f"sampler/{name}", shape, dtype) for name, dtype in record.statistics.items()}
    sampling = Sampling(record.sampler, record.warmup, record.thin, record.priors, statistics, record.prior_only)
    sampled = estimates.restore_draws(found, record.chains, record.draws, arrays)
    return kind(sampled, sampling, manifest.nobs, _restore_omitted(manifest.omitted), None, **extras)
