"""`lf.meta_analysis`, `lf.network_meta` and `lf.diagnostic_meta`."""

from collections.abc import Sequence
from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.sources import open_data
from linkfit.data.table import check_columns
from linkfit.engines.mcmc.assignment import Priors
from linkfit.errors import OptionError, check_choice, check_names, listing
from linkfit.formula.reading import read_formula
from linkfit.meta.accuracy.fitted import AccuracyFit, AccuracyPosterior
from linkfit.meta.accuracy.fitting import analyse_accuracy, read_tables
from linkfit.meta.fitted import MetaFit, MetaPosterior
from linkfit.meta.fitting import ResultClasses, analyse
from linkfit.meta.measures import BINOMIAL, CONTINUOUS, MEASURES
from linkfit.meta.network.arms import ordered_treatments, read_arms
from linkfit.meta.network.fitted import NetworkFit, NetworkPosterior
from linkfit.meta.network.fitting import analyse_network
from linkfit.meta.plan import AnalysisPlan, check_plan, choose_exact, choose_test, repeatable_settings
from linkfit.meta.reading import check_arm
from linkfit.meta.studies import EffectColumns, read_studies
from linkfit.numerics.threads import using_threads
from linkfit.results.settings import SamplerSettings


@checks_options
def meta_analysis(
    data: Any,
    control: Sequence[str] | None = None,
    treated: Sequence[str] | None = None,
    study: str | None = None,
    model: str | None = None,
    *,
    measure: str | None = None,
    estimate: str | None = None,
    se: str | None = None,
    variance: str | None = None,
    moderators: str | None = None,
    subgroup: str | None = None,
    cluster: str | None = None,
    method: str = "bayes",
    test: str | None = None,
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
    """Pool studies, one to a row.

    The parameters are `mean_effect` and `sd_effect`, with ratios as logarithms. The bivariate model of two arms adds
    each study's `level`, the mean of its two log odds or log rates, and so `mean_level`, `sd_level` and `correlation`.
    A posterior also has `effect[STUDY]`, and `new_effect` for a study yet to be run. One study gets its own effect.

    Parameters
    ----------
    control, treated
        Each arm's columns: (events, total), (events, time) or (mean, sd, n), as the measure needs.
    study
        A column of names. By default studies are numbered from 1.
    model
        "exact" (for two arms, also called "bivariate") takes the counts as binomial or Poisson, and corrects no
        zero. It is the default for "OR", "IRR", "proportion" and "rate" by "bayes" or "ml", without `cluster`.
        "normal" takes each effect as normal with a known variance, and adds 0.5 to the cells of a study with a zero.
    measure
        "OR" (the default), "RR" or "RD" from (events, total); "IRR" from (events, time); "MD" or "SMD" (Hedges' g)
        from (mean, sd, n); "proportion" or "rate" from `treated` alone; "correlation" from `treated=(r, n)`, as
        Fisher's z. With `estimate`, it names the effects' scale.
    estimate, se, variance
        In place of the arms, columns of ready-made effects, and of their standard errors or their variances.
    moderators
        The right side of a formula, such as "dose + region" or "0 + region". They shift the mean effect and level.
    subgroup
        A column whose levels are each analysed alone too. See `subgroups()`.
    cluster
        A column in whose levels the effects are nested, for the three-level model. It adds `sd_cluster`.
    method
        "bayes" gives a posterior. The others give a fit: "reml", "ml", "dl" (DerSimonian and Laird), "pm" (Paule and
        Mandel), or a common effect by "common" (inverse variance), "mh" (Mantel and Haenszel) or "peto".
    test
        "knha" (Knapp and Hartung's), the default for the normal model's random effects without `cluster`; or "z".
    priors
        As in `lf.sample`, by the names above or by class: "Intercept" and "coef" for the means, "sd" and "cor".
    quadrature, chains, draws, warmup, sampler, seed, target_accept, threads
        As in `lf.fit` and `lf.sample`.

    Examples
    --------
    >>> trials = lf.datasets.load("betablockers")
    >>> arms = {"control": ("control_deaths", "control_total"), "treated": ("treated_deaths", "treated_total")}
    >>> lf.meta_analysis(trials, **arms, study="study", seed=1).summary()
    >>> lf.meta_analysis(trials, **arms, measure="RR", method="reml").plot("forest")
    """
    check_names(study=study, estimate=estimate, se=se, variance=variance, subgroup=subgroup, cluster=cluster)
    if measure not in (None, *MEASURES):  # the nearest spelling would be another quantity
        raise OptionError(
            f"measure={measure!r} is not known. The choices are {listing(MEASURES, len(MEASURES))}. "
            "For any other effect, such as a log hazard ratio, give estimate= and se=."
        )
    columns = EffectColumns(control, treated, estimate, se, variance)
    chosen = columns.measure(measure)
    is_exact = choose_exact(chosen, estimate is None, model, method, cluster)
    settings = repeatable_settings(method, SamplerSettings(priors, chains, draws, warmup, sampler, seed, target_accept))
    source = open_data(data)
    check_columns(columns.names(), source.columns)
    terms = None if moderators is None else read_formula(moderators, source.columns, columns.names(), sides=1)
    if terms is not None and terms.fixed == (True, ()) and not terms.mentioned:
        terms = None
    test = choose_test(test, is_exact, method, cluster)
    plan = AnalysisPlan(chosen, is_exact, method, test, terms, subgroup, cluster, quadrature, settings)
    check_plan(plan)
    with using_threads(threads):
        studies, omitted = read_studies(source, columns, study, plan)
        result = analyse(studies, plan, omitted, ResultClasses(MetaFit, MetaPosterior))
    result.threads, result.inputs = threads, source.paths
    return result


@checks_options
def network_meta(
    data: Any,
    study: str,
    treatment: str,
    arm: Sequence[str],
    reference: Any = None,
    *,
    measure: str | None = None,
    method: str = "bayes",
    priors: Priors = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    sampler: str = "nuts",
    seed: Any = None,
    target_accept: float | None = None,
    threads: int | None = None,
) -> NetworkPosterior | NetworkFit:
    """Compare many treatments from trials that each have a few of them, one arm to a row.

    The parameters are `effect[TREATMENT]` against the reference, one `sd_effect` for every comparison, and each
    study's free `level[STUDY]`. See `league()`, `ranking()`, `inconsistency()` and `plot("network")`.

    Parameters
    ----------
    study, treatment
        The columns of each arm's study and treatment.
    arm
        The columns (events, total) or (mean, sd, n).
    reference
        The treatment that the others are set against. By default it is the one in most studies.
    measure
        By default "OR" for (events, total) and "MD" for (mean, sd, n). Also "RR", "RD", or "IRR" for (events, time).
    method
        "bayes" gives a posterior, which for "OR" and "IRR" is of the counts themselves. "reml" and "common" give a
        fit of the normal approximation, with 0.5 added to every cell of a study that has a zero.
    priors, chains, draws, warmup, sampler, seed, target_accept, threads
        As in `lf.sample`.

    Examples
    --------
    >>> arms = lf.datasets.load("smoking")
    >>> network = lf.network_meta(arms, "study", "treatment", ("quit", "n"), reference="no_contact", seed=1)
    >>> network.ranking(better="higher")
    """
    check_names(study=study, treatment=treatment, required=True)
    check_choice("method", method, ("bayes", "reml", "common"))
    if measure == "SMD":  # the nearest spelling, "MD", would pool outcomes that are on different scales
        raise OptionError("A network has no measure='SMD'. Put every study's outcome on one scale, and use 'MD'.")
    check_choice("measure", measure, (None, "OR", "RR", "RD", "IRR", "MD"))
    parts = check_arm("arm", arm, *([MEASURES[measure].parts] if measure else [BINOMIAL, CONTINUOUS]))
    chosen = MEASURES[measure or ("OR" if parts == BINOMIAL else "MD")]
    settings = repeatable_settings(method, SamplerSettings(priors, chains, draws, warmup, sampler, seed, target_accept))
    plan = AnalysisPlan(chosen, method == "bayes" and chosen.has_exact_model, method, settings=settings)
    source = open_data(data)
    with using_threads(threads):
        arms, omitted = read_arms(source, study, treatment, arm, chosen)
        classes = ResultClasses(NetworkFit, NetworkPosterior)
        result = analyse_network(arms, ordered_treatments(arms, reference), plan, omitted, classes)
    result.threads, result.inputs = threads, source.paths
    return result


@checks_options
def diagnostic_meta(
    data: Any,
    *,
    tp: str = "tp",
    fp: str = "fp",
    fn: str = "fn",
    tn: str = "tn",
    study: str | None = None,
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
) -> AccuracyPosterior | AccuracyFit:
    """Pool studies of a test's accuracy, one to a row, by the bivariate binomial model. No zero is corrected.

    The parameters are `logit_sensitivity`, `logit_specificity`, `sd_sensitivity`, `sd_specificity` and their
    `correlation`. See `accuracy()` and `plot("sroc")`.

    Parameters
    ----------
    tp, fp, fn, tn
        The columns of true positives, false positives, false negatives and true negatives.
    study
        A column of names. By default studies are numbered from 1.
    method
        "bayes" gives a posterior, and "ml" a fit by Laplace's approximation.
    quadrature, priors, chains, draws, warmup, sampler, seed, target_accept, threads
        As in `lf.fit` and `lf.sample`.

    Examples
    --------
    >>> scans = lf.datasets.load("ultrasound")
    >>> lf.diagnostic_meta(scans, study="study", seed=1).accuracy()
    """
    cells = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    check_names(study=study)
    check_names(**cells, required=True)
    if len(set(cells.values())) < len(cells):
        raise OptionError(f"tp=, fp=, fn= and tn= take four different columns, not {list(cells.values())!r}.")
    check_choice("method", method, ("bayes", "ml"))
    settings = repeatable_settings(method, SamplerSettings(priors, chains, draws, warmup, sampler, seed, target_accept))
    plan = AnalysisPlan(MEASURES["proportion"], is_exact=True, method=method, quadrature=quadrature, settings=settings)
    check_plan(plan)
    source = open_data(data)
    with using_threads(threads):
        tables, omitted = read_tables(source, cells, study)
        result = analyse_accuracy(tables, plan, omitted, ResultClasses(AccuracyFit, AccuracyPosterior))
    result.threads, result.inputs = threads, source.paths
    return result
