"""What the file of a conditional logit holds beyond its model."""

from typing import Any

from linkfit.inference.estimate import BaseEstimate
from linkfit.matched.results import Matched
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import Manifest


class MatchedCodec(Codec[Matched]):
    """Adds how many sets there were. Their labels are not kept."""

    prefix = "matched_"

    def store(self, result: Matched, arrays: Writer) -> dict[str, Any]:
        return {"sets": result.set_counts}

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        require(bool(found.model.spec.formula.set_columns), "its formula has no strata()")
        return {"set_counts": required(manifest.sets, "sets")}
