"""linkfit's calls. Its results are lazy in part, so each timed call asks for what it reports."""

import json
import sysconfig
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.clock import Clock
from benchmarks.contenders.scripts import output_of
from benchmarks.data import Model
from benchmarks.job import Answer, Case, Contender

LINKFIT = Path(sysconfig.get_path("scripts"), "linkfit")


def linkfit(run: Callable[[Case, Clock], Answer | None], reads: tuple[str, ...] = ("arrow",)) -> Contender:
    return Contender("linkfit", run, reads, compiles=True)


def family(model: Model) -> Any:
    import linkfit as lf

    match model.family:
        case "zero_inflated":
            return lf.ZeroInflated("poisson")
        case "hurdle":
            return lf.Hurdle("poisson")
        case "multinomial_probit":
            return lf.Multinomial(link="probit")
    return model.family


def fitter(model: Model, data: Any, **options: Any) -> Callable[[], Any]:
    """A call that fits the model, standard errors included."""
    import linkfit as lf

    formula, chosen, options = model.formula, family(model), {**model.options, **options}

    def call() -> Any:
        fit = lf.fit(formula, data, chosen, **options)
        _ = fit.coef, fit.se
        return fit

    return call


def estimates(fit: Any) -> Answer:
    return Answer.of(fit.coef.index, fit.coef, fit.se)


def fit_from(data: Callable[[Case], Any], reads: str = "arrow", **options: Any) -> Contender:
    return linkfit(lambda case, clock: estimates(clock(fitter(case.model, data(case), **options))), (reads,))


fit = fit_from(lambda case: case.frame)


def on_part(share: float) -> Contender:
    """The fit to a share of the rows, as a yardstick for the fit to all."""

    def run(case: Case, clock: Clock) -> None:
        clock(fitter(case.model, case.model.scaled(share).data()))

    return replace(linkfit(run, reads=()), name=f"linkfit on {share:.0%} of the rows")


def after_fit(verb: Callable[[Any, Case], Any], answer: Callable[[Any], Answer | None] = lambda _: None) -> Contender:
    """Time one method of a finished fit."""
    return linkfit(lambda case, clock: answer(clock(lambda fit: verb(fit, case), fresh=fitter(case.model, case.frame))))


marginal_effects = after_fit(
    lambda fit, case: fit.marginal_effects(), lambda table: Answer.of(table.index, table["estimate"], table["se"])
)


def sampler(case: Case) -> Callable[[], Any]:
    """A call that samples the model, under the priors that `contenders.nutpie` states too."""
    import linkfit as lf

    model = case.model
    priors: dict[str, Any] = {"coef": lf.Normal(0, 2.5)}
    if model.family != "ordinal":
        priors["Intercept"] = lf.Normal(0, 10)
    if model.family == "negbin":
        priors["theta"] = lf.Exponential(0.1)
    if model.groups:
        priors["sd"] = lf.HalfNormal(1)
    if model.slope:
        priors["cor"] = lf.LKJ(2)
    return lambda: lf.sample(model.formula, case.frame, family(model), priors=priors, seed=1)


@linkfit
def sample(case: Case, clock: Clock) -> Answer:
    draw = sampler(case)
    return Answer.of_posterior(clock(lambda: draw().tidy()))


def fit_command(model: Model, file: Path, *flags: object) -> str:
    options = [word for name, value in model.options.items() for word in (f"--{name}", value)]
    return output_of(LINKFIT, "fit", model.formula, file, "--family", model.family, *options, *flags)


def fit_in_new_process(case: Case, clock: Clock) -> Answer:
    printed = clock(lambda: fit_command(case.model, case.file("csv"), "--json"), elsewhere=True)
    table = pd.DataFrame(json.loads(printed)["coefficients"])
    return Answer.of(table["term"], table["estimate"], table["se"])


command_line = linkfit(fit_in_new_process, ("csv",))
