"""What the file of a penalized fit holds beyond its model and estimates."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.specification import Specification
from linkfit.shrinkage.penalty import ElasticNet
from linkfit.shrinkage.results import PenalizedResult
from linkfit.shrinkage.solution import NoErrors, PenalizedLikelihood, StrengthPath
from linkfit.storage.archive import FLOAT, INTEGER, Reader, Writer, require
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import ElasticNetRecord, Manifest


class PenalizedCodec(Codec[PenalizedResult]):
    """Adds the penalty's options and the path."""

    prefix = "penalized_"

    def store(self, result: PenalizedResult, arrays: Writer) -> dict[str, Any]:
        path = result.strength_path
        for name, column in path.table.items():
            arrays.put(f"path/{name}", column, INTEGER if name == "nonzero" else FLOAT)
        arrays.put("path/coefficients", path.coefficients)
        arrays.put("path/scales", path.scales)
        return {"penalty": ElasticNetRecord(**asdict(result.penalty), chosen=path.strength, folds_used=path.folds)}

    def specification(self, manifest: Manifest) -> Specification:
        return _penalty(manifest).applied(super().specification(manifest))

    def estimator(self, manifest: Manifest, estimate: Estimate) -> Estimator:
        return Estimator(PenalizedLikelihood(_penalty(manifest)), NoErrors())

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        record = required(manifest.penalty, "penalty")
        strengths, count = arrays.finite("path/strength", [None]), len(found.model.parameter_table.names)
        require(record.chosen in strengths, "its strength is not on its path")
        table = pd.DataFrame(
            {"strength": strengths, "nonzero": arrays.indices("path/nonzero", len(strengths), count + 1)}
        )
        table = table.assign(
            **{name: arrays.array(f"path/{name}", [len(strengths)]) for name in ("cv_deviance", "cv_se")}
        )
        require(not record.folds_used or table["cv_deviance"].notna().all(), "its path has no deviances")
        coefficients, scales = (
            arrays.sparse("path/coefficients", len(strengths), count),
            arrays.finite("path/scales", [count]),
        )
        return {"path": StrengthPath(record.chosen, table, coefficients, scales, record.folds_used)}


def _penalty(manifest: Manifest) -> ElasticNet:
    return ElasticNet(**required(manifest.penalty, "penalty").model_dump(exclude={"chosen", "folds_used"}))
