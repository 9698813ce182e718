"""A model whose rows say nothing, so that its posterior is its prior."""

from functools import cached_property

from linkfit.data.partitions import Partitions, Whole
from linkfit.design.design import Batch
from linkfit.engines.mcmc.assignment import PriorAssignment
from linkfit.errors import OptionError
from linkfit.model.likelihood import Likelihood, likelihood_of
from linkfit.model.problem import Problem


class UnobservedProblem(Problem):
    """A problem in which each row occurs 0 times. The rows still fix the levels, the aliasing and the link's range."""

    @classmethod
    def of(cls, problem: Problem, assignment: PriorAssignment) -> Problem:
        """The problem without its evidence, or a refusal if the prior alone is not a distribution."""
        for each in assignment.every:
            if each.prior.is_flat:
                raise OptionError(
                    f"prior_only=True cannot draw from the flat prior of {each.name!r}, which is no distribution. "
                    "Use the default priors, or proper ones such as lf.Normal."
                )
        return cls(problem.model, problem.data_summary, problem.rows, problem.raw, problem.excluded)

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.family, self.model.outcome_columns, self.model.spec.roles.weights is not None, True)

    @cached_property
    def batches(self) -> Partitions[Batch]:
        batch = self.identified.basis.batch(self.raw.part)
        return Whole(Batch(batch.design, (*batch.data[:-1], 0.0)))
