"""Each kind of result, to and from a manifest and its arrays."""

from collections import Counter
from importlib.metadata import version
from typing import Any

from linkfit.errors import OptionError
from linkfit.inference.estimate import Findings
from linkfit.inference.solution import Options, Statistics
from linkfit.model.rows import Omissions
from linkfit.results.base import Result
from linkfit.results.fit import Fit
from linkfit.results.storage import covariances, findings, models, rows
from linkfit.results.storage.archive import Reader, Writer, require
from linkfit.results.storage.schema import FORMAT, VERSION, FitRecord, Manifest, OmittedRecord, StatisticsRecord

KINDS: dict[str, type[Result]] = {"fit": Fit}


def store_result(result: Result, arrays: Writer, with_rows: bool) -> Manifest:
    kind = next((name for name, known in KINDS.items() if type(result) is known), None)
    if kind is None:
        raise OptionError(f"A model file cannot hold a {type(result).__name__}. Use pickle for this result.")
    parts: dict[str, Any] = {"model": models.store_model(result._model)}
    if with_rows:
        parts["rows"] = rows.store_rows(result._rows_for("save(data=True)"), arrays)
    if isinstance(result, Fit):
        parts["fit"] = _store_fit(result, arrays, with_rows)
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
    require(manifest.kind in KINDS, f"there is no kind of result {manifest.kind!r}")
    kind, model, omitted = (
        KINDS[manifest.kind],
        models.restore_model(manifest.model),
        _restore_omitted(manifest.omitted),
    )
    found = findings.restore_findings(model, manifest.separating_directions, arrays)
    assert issubclass(kind, Fit)
    result = _restore_fit(kind, manifest, found, omitted, arrays)
    if manifest.rows is not None:
        result._problem = rows.restore_problem(manifest.rows, arrays, model, manifest.nobs, omitted)
    return result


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


def _restore_fit(kind: type[Fit], manifest: Manifest, found: Findings, omitted: Omissions, arrays: Reader) -> Fit:
    record, model = manifest.fit, found.model
    if record is None:
        raise ValueError("it has no estimate")
    options = Options(record.method, record.cov, record.quadrature)
    options.check(bool(model.groupings), model.spec.roles.cluster is not None)
    require(bool(record.statistics.points) == bool(model.groupings), "its method does not suit its formula")
    covariance = covariances.restore_covariance(record.covariance, arrays, model.layout.size)
    fit = kind(findings.restore_estimate(found, covariance, record.df, arrays), options, manifest.nobs, omitted, None)
    fit._statistics = Statistics(**record.statistics.model_dump())
    fit._remarks, fit.null_deviance = record.remarks, record.null_deviance
    return fit
