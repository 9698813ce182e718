"""One model for each level of the column `set`. The answer is the first slope in every level."""

from benchmarks.clock import Clock
from benchmarks.contenders import ours
from benchmarks.contenders.peers import peer
from benchmarks.job import Answer, Case


@ours.linkfit
def fit_each(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    table = clock(lambda: lf.fit_each(case.model.formula, case.frame, case.model.family, by="set").tidy())
    slopes = table.xs("x1", level="term")
    return Answer.of(slopes.index, slopes["estimate"], slopes["se"])


@peer("glmm in a loop")
def glmm_loop(case: Case, clock: Clock) -> Answer:
    """From arrays, which are its fastest input and are divided off the clock, and without its extra tests."""
    import glmm

    model, settings = case.model, {"anova_test": "Wald", "satterthwaite": False, "reml": False}
    columns = [*model.numeric, "y"]
    parts = {level: {name: rows[name].to_numpy(float) for name in columns} for level, rows in case.frame.groupby("set")}
    fits = clock(lambda: [glmm.fit(rows, model.formula, model.family, **settings) for rows in parts.values()])
    return Answer.of(parts, [fit.beta[1] for fit in fits], [fit.se[1] for fit in fits])
