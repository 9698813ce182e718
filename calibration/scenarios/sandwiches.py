"""Sandwiches, clusters, surveys and imputations."""

from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtr

import linkfit as lf
from calibration.outcomes import OUTCOMES, SLOPES, TERMS, predictors
from calibration.scenario import Scenario, Trial, of_coefficients, rejects
from linkfit.results.misfit import small_sample


def shared(rng, codes, share=0.3):
    """Standard normal values, with this share of their variance common to each level."""
    return share**0.5 * rng.normal(size=codes.max() + 1)[codes] + (1 - share) ** 0.5 * rng.normal(size=len(codes))


def outcome(rng, family, eta, noise):
    """One that follows the family row by row, and is as dependent as the standard normal noise."""
    return eta + noise if family == "gaussian" else (logit(ndtr(noise)) < eta).astype(float)


def correlated_predictors(rng, codes):
    columns = {name: shared(rng, codes) for name in SLOPES}
    return columns, sum(slope * columns[name] for name, slope in SLOPES.items())


def heteroskedastic(cov, rows, rng):
    columns, eta = predictors(rng, rows)
    y = rng.normal(eta, np.exp(0.3 * columns["a"]))
    return of_coefficients(lf.fit(f"y ~ {TERMS}", columns | {"y": y}, cov=cov), SLOPES)


def fractional_weights(rng):
    columns, eta = predictors(rng, 500)
    data = columns | {"y": OUTCOMES["binomial"](rng, eta), "w": rng.uniform(50, 500, 500)}
    return of_coefficients(lf.fit(f"y ~ {TERMS}", data, "binomial", weights="w"), SLOPES)


def few_clusters(clusters, rng):
    """One predictor varies within the clusters, and the other only between them."""
    g = np.repeat(np.arange(clusters), 15)
    data = {"g": g, "y": shared(rng, g), "within": rng.normal(size=len(g)), "between": rng.normal(size=clusters)[g]}
    fit = lf.fit("y ~ within + between", data, cluster="g")
    assert bool(small_sample(fit)) == (clusters < 30)
    return Trial({f"a predictor {name} clusters": rejects(fit.pvalue[name]) for name in ("within", "between")})


def clustered(family, clusters, rng):
    g = np.repeat(np.arange(clusters), 8)
    columns, eta = correlated_predictors(rng, g)
    fit = lf.fit(
        f"y ~ {TERMS}", columns | {"g": g, "y": outcome(rng, family, eta, shared(rng, g))}, family, cluster="g"
    )
    return of_coefficients(fit, SLOPES, **{"wald() of two": rejects(fit.wald(["c", "d"]).pvalue)})


def two_way(firms, years, rng):
    firm, year = np.divmod(np.arange(firms * years), years)

    def column():
        return shared(rng, firm) + shared(rng, year)

    data = {name: column() for name in SLOPES} | {"firm": firm, "year": year}
    data["y"] = sum(slope * data[name] for name, slope in SLOPES.items()) + column()
    return of_coefficients(lf.fit(f"y ~ {TERMS}", data, cluster=["firm", "year"]), SLOPES)


def survey(family, strata, subset, rng):
    """Two clusters in each stratum. Rows with large outcomes are sampled less often, and weigh more."""
    psu = np.repeat(np.arange(2 * strata), 30)
    columns, eta = correlated_predictors(rng, psu)
    y = outcome(rng, family, eta, shared(rng, psu, 0.1))
    chance = np.where(y > 0.5, 0.4, 0.9)
    data = columns | {"y": y, "w": 1 / chance, "psu": psu % 2, "stratum": psu // 2, "age": shared(rng, psu)}
    drawn = rng.random(len(y)) < chance
    sample = {name: values[drawn] for name, values in data.items()}
    fit = lf.fit(f"y ~ {TERMS}", sample, family, sampling_weights="w", strata="stratum", cluster="psu", subset=subset)
    return of_coefficients(fit, SLOPES, **{"wald() of two": rejects(fit.wald(["c", "d"]).pvalue)})


def imputed(rows, rng):
    """A third of the outcomes are missing at random, and are drawn five times from their predictive distribution."""
    columns, eta = predictors(rng, rows)
    y, x = rng.normal(eta), np.column_stack([np.ones(rows), *columns.values()])
    seen = rng.random(rows) > expit(columns["a"] - 0.8)
    slopes, squares = np.linalg.lstsq(x[seen], y[seen])[:2]
    root, fits = np.linalg.cholesky(np.linalg.inv(x[seen].T @ x[seen])), []
    for _ in range(5):
        sigma = np.sqrt(squares[0] / rng.chisquare(seen.sum() - len(slopes)))
        drawn = rng.normal(x @ (slopes + sigma * root @ rng.normal(size=len(slopes))), sigma)
        fits.append(lf.fit(f"y ~ {TERMS}", columns | {"y": np.where(seen, y, drawn)}))
    pooled = lf.pool(fits)
    return of_coefficients(pooled, SLOPES, **{"wald() of two": rejects(pooled.wald(["c", "d"]).pvalue)})


BETWEEN = ["a predictor between clusters"]

SCENARIOS = [
    Scenario("HC3, unequal variances, 30 rows", partial(heteroskedastic, "HC3", 30), 500),
    Scenario("HC0, unequal variances, 300 rows", partial(heteroskedastic, "HC0", 300), 400, quick=400),
    Scenario("logit with fractional weights, 500 rows", fractional_weights, 400),
    Scenario("linear, 8 clusters", partial(few_clusters, 8), too_small=BETWEEN),
    Scenario("linear, 30 clusters", partial(few_clusters, 30), 2000),
    Scenario("logit, 100 clusters", partial(clustered, "binomial", 100), quick=400),
    Scenario("linear, 50 firms by 40 years", partial(two_way, 50, 40), 400),
    Scenario("survey, linear, 15 strata of 2 clusters", partial(survey, "gaussian", 15, None)),
    Scenario("survey, logit of a subset, 50 strata", partial(survey, "binomial", 50, "age > 0"), quick=400),
    Scenario("5 imputations, 40 rows", partial(imputed, 40), 600, conservative=["wald() of two"]),
]
