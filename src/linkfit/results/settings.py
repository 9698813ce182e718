"""The options that say how a posterior is drawn. This module does not load the sampler."""

from typing import TYPE_CHECKING, Any, NamedTuple

from linkfit import limits
from linkfit.engines.mcmc.samplers import DRAWS, SAMPLERS
from linkfit.errors import OptionError, check_choice
from linkfit.inference.arguments import check_count

if TYPE_CHECKING:
    from linkfit.engines.mcmc.assignment import Priors


class SamplerSettings(NamedTuple):
    """The options of `lf.sample` that say how to draw."""

    priors: "Priors" = None
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    sampler: str = "nuts"
    seed: Any = None
    target_accept: float | None = None
    prior_only: bool = False

    @property
    def kept(self) -> int:
        """The draws that each chain keeps."""
        return DRAWS if self.draws is None else self.draws

    def check_method(self, method: str) -> None:
        """Refuse any setting but the defaults, for a verb whose `method` does not sample."""
        if method == "bayes":
            return
        if given := [name for name, value in self._asdict().items() if value != self._field_defaults[name]]:
            raise OptionError(f"{given[0]}= is no option with method={method!r}. It is for method='bayes'.")

    def check(self) -> None:
        check_choice("sampler", self.sampler, SAMPLERS)
        check_choice("prior_only", self.prior_only, (False, True))
        check_count("chains", self.chains)
        if self.chains > limits.CHAINS:
            raise OptionError(
                f"chains={self.chains:,} is more than the limit of {limits.CHAINS}. Take more draws instead."
            )
        check_count("draws", self.kept, self.chains, least=4)
        check_count("warmup", self.warmup or 0, self.chains, least=0)
        if self.target_accept is not None and not (
            isinstance(self.target_accept, float) and 0 < self.target_accept < 1
        ):
            raise OptionError(f"target_accept must be between 0 and 1, such as 0.95, not {self.target_accept!r}.")
