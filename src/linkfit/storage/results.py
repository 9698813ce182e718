"""Each kind of result, to and from a manifest and its arrays."""

from collections import Counter
from importlib.metadata import version
from typing import Any, TypeVar

from linkfit.errors import OptionError
from linkfit.inference.estimate import Findings
from linkfit.inference.solution import Options, Statistics
from linkfit.meta.results import Meta, MetaFit, MetaPosterior
from linkfit.model.rows import Omissions
from linkfit.ratings.league import League
from linkfit.ratings.pairing import graph_of
from linkfit.ratings.posterior import PairedPosterior
from linkfit.ratings.results import Paired, PairedFit
from linkfit.results.base import Result
from linkfit.results.fit import Fit
from linkfit.results.posterior import Posterior, Sampling
from linkfit.storage import covariances, findings, fronts, models, rows
from linkfit.storage.archive import FLOAT, INTEGER, TRUTH, Reader, Writer, require
from linkfit.storage.schema import (
    FORMAT,
    VERSION,
    FitRecord,
    Manifest,
    OmittedRecord,
    PosteriorRecord,
    StatisticsRecord,
)

Part = TypeVar("Part")

KINDS: dict[Any, Any] = {
    "fit": Fit,
    "posterior": Posterior,
    "meta_fit": MetaFit,
    "meta_posterior": MetaPosterior,
    "paired_fit": PairedFit,
    "paired_posterior": PairedPosterior,
}
_STATISTIC_TYPES = {"f": FLOAT, "i": INTEGER, "b": TRUTH}


def store_result(result: Result, arrays: Writer, with_rows: bool) -> Manifest:
    kind = next((name for name, known in KINDS.items() if type(result) is known), None)
    if kind is None:
        raise OptionError(f"A model file cannot hold a {type(result).__name__}. Use pickle for this result.")
    parts: dict[str, Any] = {"model": models.store_model(result._model)}
    if with_rows:
        parts["rows"] = rows.store_rows(result._rows_for("save(data=True)"), arrays)
    if isinstance(result, Fit):
        parts["fit"] = _store_fit(result, arrays, with_rows)
    elif isinstance(result, Posterior):
        parts["posterior"] = _store_posterior(result, arrays)
    if isinstance(result, Meta):
        parts["studies"] = fronts.store_studies(result, arrays)
    elif isinstance(result, Paired):
        parts["pairing"] = fronts.store_pairing(result._pairing)
    return Manifest(
        format=FORMAT,
        version=VERSION,
        linkfit=version("linkfit"),
        kind=kind,
        nobs=result.nobs,
        omitted=_store_omitted(result._omitted),
        separating_directions=findings.store_findings(result._findings, arrays),
        **parts,
    )


def restore_result(manifest: Manifest, arrays: Reader) -> Result:
    kind, model = KINDS[manifest.kind], models.restore_model(manifest.model)
    found = findings.restore_findings(model, manifest.separating_directions, arrays)
    own: dict[str, Any] = {}
    if issubclass(kind, Meta):
        own["studies"] = fronts.restore_studies(_part(manifest.studies, "studies"), model)
    elif issubclass(kind, Paired):
        own["pairing"] = fronts.restore_pairing(_part(manifest.pairing, "pairing"), found, issubclass(kind, Fit))
    result = (_restore_fit if issubclass(kind, Fit) else _restore_posterior)(kind, manifest, found, arrays, **own)
    if manifest.rows is not None:
        problem = rows.restore_problem(manifest.rows, arrays, result)
        if isinstance(result, Paired) and not result._pairing.hierarchical:
            problem = League.of(problem, graph_of(problem), result._pairing.reference)
        result._problem = problem
    return result


def _part(record: Part | None, name: str) -> Part:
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
    )


def _restore_omitted(record: OmittedRecord) -> Omissions:
    marks = Counter({(column, mark): count for column, mark, count in record.marks})
    return Omissions(record.missing, Counter(record.columns), marks, record.unexposed, record.weightless)


def _store_fit(fit: Fit, arrays: Writer, with_rows: bool) -> FitRecord:
    estimate, options = fit._estimate, fit._options
    findings.store_estimate(estimate, arrays)
    statistics = {name: getattr(fit._statistics, name) for name in StatisticsRecord.model_fields}
    return FitRecord(
        method=options.method,  # type: ignore[arg-type]
        cov=options.cov,  # type: ignore[arg-type]
        quadrature=options.quadrature,
        df=estimate.df,
        covariance=covariances.store_covariance(estimate.covariance, arrays, with_rows),
        statistics=StatisticsRecord(**statistics),
        null_deviance=fit.null_deviance,
        remarks=fit._remarks,
    )


def _restore_fit(kind: type[Fit], manifest: Manifest, found: Findings, arrays: Reader, **own: Any) -> Fit:
    record, model, omitted = _part(manifest.fit, "fit"), found.model, _restore_omitted(manifest.omitted)
    options = Options(record.method, record.cov, record.quadrature)
    options.check(bool(model.groupings), model.spec.roles.cluster is not None)
    require(bool(record.statistics.points) == bool(model.groupings), "its method does not suit its formula")
    covariance = covariances.restore_covariance(record.covariance, arrays, model.layout.size)
    fit = kind(
        findings.restore_estimate(found, covariance, record.df, arrays), options, manifest.nobs, omitted, None, **own
    )
    fit._statistics = Statistics(**record.statistics.model_dump())
    fit._remarks, fit.null_deviance = record.remarks, record.null_deviance
    return fit


def _store_posterior(posterior: Posterior, arrays: Writer) -> PosteriorRecord:
    sampled, sampling = posterior._sampled, posterior._sampling
    findings.store_draws(sampled.values, arrays)
    types = {name: _STATISTIC_TYPES[values.dtype.kind] for name, values in sampling.statistics.items()}
    for name, dtype in types.items():
        arrays.put(f"sampler/{name}", sampling.statistics[name], dtype)
    return PosteriorRecord(
        sampler=sampling.sampler,  # type: ignore[arg-type]
        chains=sampled.chains,
        draws=len(sampled.values.parameters) // sampled.chains,
        warmup=sampling.warmup,
        thin=sampling.thin,
        priors=list(sampling.priors),
        statistics=types,  # type: ignore[arg-type]
    )


def _restore_posterior(
    kind: type[Posterior], manifest: Manifest, found: Findings, arrays: Reader, **own: Any
) -> Posterior:
    record = _part(manifest.posterior, "posterior")
    require(record.statistics.get("diverging") == TRUTH, "it has no record of divergences")
    shape = [record.chains, record.draws]
    statistics = {name: arrays.array(f"sampler/{name}", shape, dtype) for name, dtype in record.statistics.items()}
    sampling = Sampling(record.sampler, record.warmup, record.thin, record.priors, statistics)
    sampled = findings.restore_draws(found, record.chains, record.draws, arrays)
    if kind is MetaPosterior:
        own["derived"] = fronts.restore_study_draws(_part(manifest.studies, "studies"), sampled, arrays)
    return kind(sampled, sampling, manifest.nobs, _restore_omitted(manifest.omitted), None, **own)
