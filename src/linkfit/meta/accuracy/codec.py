"""The file of a test's accuracy."""

from linkfit.meta.accuracy.fitting import accuracy_specification
from linkfit.meta.codec import SynthesisCodec
from linkfit.model.specification import Specification
from linkfit.storage.schema import Manifest


class AccuracyCodec(SynthesisCodec):
    """Builds the terms of the bivariate model."""

    prefix = "accuracy_"
    columns = ("study", "tp", "fp", "fn", "tn")

    def specification(self, manifest: Manifest) -> Specification:
        return accuracy_specification(self.review(manifest).count)
