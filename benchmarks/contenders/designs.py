"""Survey designs and clustered errors, in linkfit and its peers."""

from dataclasses import replace

from benchmarks.clock import Clock
from benchmarks.contenders import ours
from benchmarks.contenders.peers import peer
from benchmarks.contenders.r import r
from benchmarks.job import Answer, Case, Contender

svyglm = r(
    "survey",
    "svyglm(f, svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = d), family = quasibinomial)",
)


@peer("svy")
def svy(case: Case, clock: Clock) -> Answer:
    import polars
    import svy

    frame, design = polars.from_pandas(case.frame), svy.Design(stratum="stratum", psu="psu", wgt="w")
    fit = clock(lambda: svy.Sample(frame, design).glm.fit(y="y", x=case.model.numeric, family="binomial"))
    table = fit.to_polars()
    return Answer.of(["Intercept", *table["term"][1:]], table["estimate"], table["std_err"])


def _plain_fit(case: Case, clock: Clock) -> None:
    clock(ours.fitter(replace(case.model, options={}), case.frame))


plain_fit = Contender("linkfit without clusters", _plain_fit, compiles=True)


def vcov_cl(columns: str) -> Contender:
    errors = f"sqrt(diag(vcovCL(fit, ~ {columns}, type = 'HC0')))"
    return r("sandwich", f"local({{{{fit <- glm(f, binomial, d); cbind(coef(fit), {errors})}}}})", "m")
