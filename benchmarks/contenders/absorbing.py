"""Fits with several huge factors, of which only the slopes and their errors are asked for."""

from benchmarks.clock import Clock
from benchmarks.contenders import ours
from benchmarks.contenders.peers import peer
from benchmarks.contenders.r import r
from benchmarks.job import Answer, Case, Contender


@ours.linkfit
def slopes(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    model = case.model
    table = clock(lambda: lf.fit(model.formula, case.frame, model.family, **model.options).tidy(names=model.numeric))
    return Answer.of(table.index, table["estimate"], table["se"])


def fixest(cluster: str) -> Contender:
    """With the same small-sample factor, G / (G - 1), and every row kept."""
    rest = f"y ~ {{numbers}} | {{factors}}, d, cluster = ~{cluster}, ssc = ssc(K.adj = FALSE), notes = FALSE"
    calls = {
        "poisson": f"fepois({rest})",
        "gaussian": f"feols({rest})",
        "binomial": f"feglm({rest}, family = binomial)",
    }
    return r("fixest", calls, "coeftable(m)", setup="setFixest_nthreads(0)")


@peer("pyfixest", compiles=True)
def pyfixest(case: Case, clock: Clock) -> Answer:
    import pyfixest as pf

    model = case.model
    formula = f"y ~ {' + '.join(model.numeric)} | {' + '.join(model.factors)}"
    settings = {"vcov": {"CRV1": model.options["cluster"]}, "ssc": pf.ssc(k_adj=False), "copy_data": False}
    fitter = {"poisson": pf.fepois, "gaussian": pf.feols}[model.family]
    fit = clock(lambda: fitter(formula, case.frame, store_data=False, lean=True, **settings))
    return Answer.of(fit.coef().index, fit.coef(), fit.se())
