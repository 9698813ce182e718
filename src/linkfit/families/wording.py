"""What summaries, reports and messages say of a family. Nothing here changes a number."""

from collections.abc import Mapping
from typing import ClassVar

from linkfit.data.labels import Label
from linkfit.numerics.types import Array


class Wording:
    """The words of a family. Each has a default, so a new family needs none of them."""

    title: ClassVar[str] = ""  # in a report's heading
    notation: ClassVar[str] = "has mean μ"  # follows the outcome's name in a report; {0} is the family
    ratios: ClassVar[Mapping[str, str]] = {"log": "ratio of means"}  # what exp(coefficient) is, by link
    # For counts: the families to try if they vary more than this one allows, and the one if less.
    wider: ClassVar[tuple[str, ...]] = ()
    narrower: ClassVar[str] = ""
    separation_cure: ClassVar[str] = ""  # in place of the usual advice

    @property
    def likelihood_advice(self) -> str:
        """What to use in place of a quasi-likelihood where a likelihood is needed."""
        return "Use a family that has a likelihood."

    @property
    def wider_form(self) -> str:
        """A family for overdispersed counts that has no name to list in `wider`, as it is written in Python."""
        return ""

    @property
    def compared_with(self) -> Label:
        """The category that each linear predictor sets its own against, if there is one."""
        return None

    def explain_limit(self, infinite: Mapping[Label, Array], constants: Mapping[str, float]) -> str:
        """If infinite coefficients mean a simpler model rather than separation, why.

        `infinite` holds their limits, by the name of each parameter that has any.
        """
        return ""

    def describe(self) -> list[str]:
        """Sentences for the summary about how the outcome was read."""
        return []
