"""`lf.meta_analysis`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from linkfit.api.options import checks_options
from linkfit.data.sources import open_data
from linkfit.engines.mcmc.assignment import Priors
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.inference.arguments import generator
from linkfit.inference.estimate import Sampled
from linkfit.inference.methods import find_method
from linkfit.inference.solution import Estimator
from linkfit.meta.fitted import MetaFit, MetaPosterior
from linkfit.meta.results import SPREADS, study_draws
from linkfit.meta.studies import Columns, Studies, arms_of, raw_estimates, read_studies
from linkfit.model.parameter_table import Name
from linkfit.model.priors import HalfNormal, Normal, Prior
from linkfit.model.problem import Problem
from linkfit.numerics.threads import using_threads
from linkfit.results.fitting import solve
from linkfit.results.sampling import Settings, draw


@checks_options
def meta_analysis(
    data: Any,
    control: Sequence[str] | None = None,
    treated: Sequence[str] | None = None,
    study: str | None = None,
    model: str | None = None,
    *,
    estimate: str | None = None,
    se: str | None = None,
    moderators: str | None = None,
    method: str = "bayes",
    quadrature: int | None = None,
    priors: Priors = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    sampler: str = "nuts",
    seed: Any = None,
    target_accept: float | None = None,
    threads: int | None = None,
) -> MetaPosterior | MetaFit:
    """A random-effects meta-analysis of trials with two arms, one study to a row.

    In the bivariate model each arm is binomial. A study's `level` is the mean of its two log odds and its `effect`
    is treated minus control, and the pairs are bivariate normal across studies. Zero cells need no correction.
    The parameters are `mean_level`, `mean_effect`, `sd_level`, `sd_effect`, `correlation`, `level[STUDY]`,
    `effect[STUDY]`, and `new_effect` for a study yet to be run.

    Parameters
    ----------
    control, treated
        Each arm's columns: (events, total).
    study
        A column of names. By default studies are numbered from 1.
    model
        "bivariate" (the default for counts), or "normal" for the usual approximation to the log odds ratios.
        That has no levels, adds `I2`, and adds 0.5 to the four cells of a study with a zero.
    estimate, se
        In place of the arms, columns of ready-made effects and their standard errors, for the normal model.
    moderators
        The right side of a formula, such as "dose + region". They shift the mean effect and the mean level.
    method
        "bayes" gives a posterior; "ml", or "reml" for the normal model, gives a fit.
    priors
        As in `lf.sample`, by the names above or by class: "Intercept" and "coef" for the means, "sd" and "cor".
    quadrature, chains, draws, warmup, sampler, seed, target_accept, threads
        As in `lf.fit` and `lf.sample`.

    Examples
    --------
    >>> trials = lf.datasets.load("betablockers")
    >>> arms = {"control": ("control_deaths", "control_total"), "treated": ("treated_deaths", "treated_total")}
    >>> lf.meta_analysis(trials, **arms, study="study", seed=1).summary()
    """
    model = model or ("bivariate" if estimate is None else "normal")
    check_choice("model", model, ("bivariate", "normal"))
    check_choice("method", method, ("bayes", "ml", "reml"))
    if method == "reml" and model == "bivariate":
        raise OptionError("method='reml' is for model='normal'. For the bivariate model, use method='ml'.")
    settings = Settings(priors, chains, draws, warmup, sampler, seed, target_accept)
    _check_options(method, quadrature, settings)
    source, rng = open_data(data), generator(seed)
    with using_threads(threads):
        problem, studies = read_studies(
            source, Columns(control, treated, estimate, se, study), moderators, model == "bivariate"
        )
        result: MetaPosterior | MetaFit
        if method == "bayes":
            if priors == "flat" and studies.bivariate:
                _check_informative(problem)

            def posterior(sampled: Sampled, *parts: Any) -> MetaPosterior:
                derived = study_draws(sampled, problem, studies, rng)
                return MetaPosterior(sampled, *parts, studies=studies, derived=derived)

            result = draw(posterior, problem, settings._replace(priors=_priors(priors, problem, studies), seed=rng))
        else:
            estimator = Estimator(find_method(problem.model.spec, method, quadrature))
            result = solve(partial(MetaFit, studies=studies), problem, estimator)
    result.threads, result.inputs = threads, source.paths
    return result


def _check_options(method: str, quadrature: int | None, settings: Settings) -> None:
    """Refuse an option that belongs to another method."""
    if method == "bayes":
        misplaced = [] if quadrature is None else ["quadrature"]
    else:
        misplaced = [name for name, value in settings._asdict().items() if value != getattr(Settings(), name)]
    if misplaced:
        raise OptionError(f"{misplaced[0]}= is no option of lf.meta_analysis with method={method!r}.")


def _priors(stated: Priors, problem: Problem, studies: Studies) -> Priors:
    """Fill in proper defaults, on the scale of log odds or of the given effects, and use the model's own names."""
    if not (stated is None or isinstance(stated, Mapping)):
        return stated
    own = {name: spread for spread, name in SPREADS.items()}
    priors: dict[Name, Prior] = {own.get(str(name), name): prior for name, prior in (stated or {}).items()}
    size = spread = 1.0
    if not studies.from_counts:
        raw = raw_estimates(problem, studies)
        noise = (raw["se"] ** 2).mean()
        size = 2 * float(np.sqrt((raw["effect"] ** 2).mean() + noise))
        spread = 2 * float(np.sqrt(raw["effect"].var() + noise))
    defaults = {
        "mean_level": (("Intercept", "coef"), Normal(0, 5)),
        "mean_effect": (("coef", "Intercept"), Normal(0, 2.5 * size)),
        own["sd_level"]: (("sd",), HalfNormal(2)),
        own["sd_effect"]: (("sd",), HalfNormal(spread)),
    }
    for name, (classes, default) in defaults.items():
        if studies.bivariate or "level" not in name:
            priors.setdefault(name, next((priors[each] for each in classes if each in priors), default))
    return priors


def _check_informative(problem: Problem) -> None:
    """Each arm with both outcomes makes the likelihood fall by one power of the spreads, and flat priors need 7."""
    events, totals = arms_of(problem)
    informative = (events > 0) & (events < totals)
    studies = int(informative.any(axis=0).sum())
    if studies < 4 or informative.sum() < 7 or informative.sum(axis=1).min() < 3:
        raise FitError(
            f"With flat priors the posterior is improper below 4 informative studies, and here {studies} have an arm "
            f"with both outcomes ({informative.all(axis=0).sum()} have two). Use the default priors, which are proper."
        )
