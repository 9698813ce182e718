"""What `lf.fit`, `lf.sample` and `lf.pool` return for a formula with `strata(set)`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from linkfit.data.partitions import Partitions, Whole
from linkfit.design.design import Batch
from linkfit.fitted import Fit, Pooled, Posterior
from linkfit.inference.arguments import check_count
from linkfit.inference.checking.loo import Loo, smoothed
from linkfit.matched import shares, summary
from linkfit.matched.results import Matched, set_batch, set_logliks
from linkfit.numerics.types import Array
from linkfit.present.summary import Summary
from linkfit.results.base import refusal, threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class MatchedAnalysis(Matched):
    """A conditional logit with its plots and file, however it was estimated."""

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.matched.presenter import MatchedPresenter

        return MatchedPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.matched.codec import MatchedCodec

        return MatchedCodec()


class MatchedFit(MatchedAnalysis, Fit):
    """A conditional logit. `predict` gives each row's share of its set."""

    influence_measures = refusal(
        "influence() is for independent rows. With strata(), see residuals(), or refit with subset=."
    )

    @threaded
    def summary(self) -> Summary:
        """The coefficient table, and how many sets have information."""
        return summary.of_fit(self, summary.sets_in_words(self))


class MatchedPooled(MatchedAnalysis, Pooled):
    """Conditional logits of several imputations, combined. `predict` gives each row's share of its set."""

    def summary(self) -> Summary:
        """The coefficient table, with the fraction of each coefficient's information that is missing."""
        return summary.of_pooled(self)


class MatchedPosterior(MatchedAnalysis, Posterior):
    """The posterior of a conditional logit. `predict` gives each row's share of its set."""

    @threaded
    def summary(self) -> Summary:
        """The posterior's table, the priors and the sampler's checks."""
        return summary.of_posterior(self, summary.sets_in_words(self))

    def _at_estimates(self, purpose: str) -> tuple[Array, Partitions[Batch]]:
        problem, mean = self.require_rows(purpose), self.estimate.values.mean()
        batch, (eta,) = problem.batches.part, next(shares.predictors(self.estimate, problem.rows.part, mean))
        design = batch.design.shifted([eta - batch.design.predictors(mean.parameters[0])[0]])
        return mean.parameters[0], Whole(replace(batch, design=design))

    def pointwise_logliks(self, purpose: str) -> Array:
        """The log-likelihood of each set, as (draws, sets)."""
        rows, draws = self.require_rows(purpose).rows.part, self.estimate.values
        check_count("draws (over all chains)", len(draws.parameters), len(shares.sets_of(rows).sizes))
        return set_logliks(self.estimate, rows, draws)[0]

    @threaded
    def loo(self) -> Loo:
        """PSIS-LOO with one set left out at a time: `elpd`, its `se`, `p_loo`, and by set `pointwise`, `pareto_k`."""
        self.check_loo()
        rows = self.require_rows("loo()").rows.part
        batch = set_batch(self.estimate, rows)
        kept = batch.sets.informative
        assert rows.sets is not None
        index = pd.Index(rows.sets.levels)[batch.sets.of_first_rows(rows.sets.codes)[kept]]
        return Loo.of(smoothed(self.pointwise_logliks("loo()").T[kept]), batch.set_weights[kept], index)
