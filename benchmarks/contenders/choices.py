"""Conditional logits in other libraries."""

from benchmarks.clock import Clock
from benchmarks.contenders.peers import peer
from benchmarks.contenders.r import r
from benchmarks.job import Answer, Case

clogit = r("survival", "clogit(f, d)", "coef(summary(m))[, c('coef', 'se(coef)')]")


@peer("xlogit")
def xlogit(case: Case, clock: Clock) -> Answer:
    """It takes one event in each set, and sets of one size."""
    from xlogit import MultinomialLogit

    frame, names = case.frame, case.model.numeric

    def call() -> MultinomialLogit:
        fit = MultinomialLogit()
        fit.fit(frame[names], frame["y"], names, alts=frame["alternative"], ids=frame["set"], verbose=0)
        return fit

    fit = clock(call)
    return Answer.of(fit.coeff_names, fit.coeff_, fit.stderr)
