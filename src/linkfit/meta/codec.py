"""What the file of a meta-analysis holds beyond its model."""

from typing import Any

import numpy as np

from linkfit.families.reported import Reported
from linkfit.inference.estimate import Findings
from linkfit.meta.results import Meta, MetaPosteriorResult
from linkfit.meta.studies import Studies
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import Manifest, StudiesRecord


class MetaCodec(Codec):
    """Adds how the studies were read and, for a posterior, the draws of each study's effect."""

    prefix = "meta_"
    families = (Reported,)

    def store(self, result: Meta, arrays: Writer) -> dict[str, Any]:
        studies, derived = result.review, result.derived if isinstance(result, MetaPosteriorResult) else {}
        if derived:
            arrays.put("draws/studies", np.array(list(derived.values())))
        record = StudiesRecord(
            bivariate=studies.bivariate,
            from_counts=studies.from_counts,
            corrected=studies.corrected,
            typical_variance=studies.typical_variance,
            moderators=list(studies.moderators),
            derived=list(derived),
        )
        return {"studies": record}

    def restore(self, manifest: Manifest, found: Findings, arrays: Reader) -> dict[str, Any]:
        record, model = required(manifest.studies, "studies"), found.model
        effects = ("level", "effect") if record.bivariate else ("effect",)
        columns = {*effects, *(f"mean_{effect}" for effect in effects), *record.moderators}
        require(
            [(grouping.name, grouping.effects) for grouping in model.groupings] == [("study", effects)]
            and set(model.spec.formula.predictor_columns) == columns,
            "its formula is not that of its meta-analysis",
        )
        moderators = tuple(record.moderators)
        studies = Studies(record.bivariate, record.from_counts, record.corrected, record.typical_variance, moderators)
        if manifest.kind == "meta_fit":
            return {"studies": studies}
        require("new_effect" in record.derived, "it has no draws of a new study's effect")
        posterior = required(manifest.posterior, "posterior")
        values = arrays.array("draws/studies", [len(record.derived), posterior.chains * posterior.draws])
        return {"studies": studies, "derived": dict(zip(record.derived, values, strict=True))}
