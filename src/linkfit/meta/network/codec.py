"""The file of a network."""

from linkfit.meta.codec import SynthesisCodec
from linkfit.meta.network.fitting import network_specification
from linkfit.model.specification import Specification
from linkfit.storage.schema import Manifest


class NetworkCodec(SynthesisCodec):
    """Builds a network's terms from its treatments."""

    prefix = "network_"
    columns = ("study", "treatment")

    def specification(self, manifest: Manifest) -> Specification:
        return network_specification(self.review(manifest))
