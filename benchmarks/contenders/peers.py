"""Python's regression libraries, each from the data frame to its estimates, with standard errors if it has them."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.clock import Clock
from benchmarks.job import Answer, Case, Contender


def peer(name: str, **options: Any) -> Callable[[Callable[[Case, Clock], Answer | None]], Contender]:
    return partial(Contender, name, **options)


def complete(case: Case) -> pd.DataFrame:
    """The rows with no missing value. Only a job that has such values pays for the search."""
    return case.frame.dropna() if case.model.missing else case.frame


def weights(case: Case, frame: pd.DataFrame) -> pd.Series | None:
    return frame.get(case.model.options.get("weights"))


def sklearn(solver: str) -> Contender:
    """It gives no standard errors."""

    def run(case: Case, clock: Clock) -> Answer:
        from sklearn import linear_model as lm

        columns, family = case.model.numeric, case.model.family
        # The default tolerance of 1e-4 stops a visible share of a standard error short.
        settings = {"solver": solver, "tol": 1e-6, "max_iter": 1000}
        counts = {"poisson": lm.PoissonRegressor, "gamma": lm.GammaRegressor}
        if family in counts:
            estimator = counts[family](alpha=0, **settings)
        else:
            estimator = lm.LogisticRegression(C=np.inf, **settings)

        def call() -> None:
            frame = complete(case)
            estimator.fit(frame[columns], frame["y"], weights(case, frame))

        clock(call)
        names = ["Intercept", *columns]
        coef = np.column_stack([estimator.intercept_, np.atleast_2d(estimator.coef_)])
        if family == "multinomial":
            return Answer.of(product(estimator.classes_[1:], names), (coef[1:] - coef[0]).ravel())
        return Answer.of(names, coef.ravel())

    return Contender(f"scikit-learn ({solver})", run)


sklearn_lbfgs, sklearn_newton = sklearn("lbfgs"), sklearn("newton-cholesky")


@peer("glum")
def glum(case: Case, clock: Clock) -> Answer:
    from glum import GeneralizedLinearRegressor

    model = case.model
    settings = {"formula": model.written.removeprefix("y ~ ")} if model.written else {}
    estimator = partial(
        GeneralizedLinearRegressor,
        family=model.family,
        alpha=0,
        drop_first=True,
        gradient_tol=1e-6,
        robust=False,
        expected_information=True,
        **settings,
    )

    def call() -> tuple[Any, np.ndarray]:
        x = case.frame[[*model.numeric, *model.factors]].astype(dict.fromkeys(model.factors, "category"))
        y = case.frame["y"]
        fit = estimator().fit(x, y)
        return fit, fit.covariance_matrix(x, y, dispersion=1)

    fit, covariance = clock(call)
    return Answer.of(["Intercept", *fit.feature_names_], [fit.intercept_, *fit.coef_], np.sqrt(np.diag(covariance)))


@peer("pyfixest", compiles=True)
def pyfixest(case: Case, clock: Clock) -> Answer:
    """It absorbs the factors, and reports only the slopes."""
    import pyfixest as pf

    formula = f"y ~ {' + '.join(case.model.numeric)} | {' + '.join(case.model.factors)}"
    settings = {"vcov": "iid", "ssc": pf.ssc(k_adj=False), "copy_data": False, "store_data": False, "lean": True}
    fit = clock(lambda: pf.fepois(formula, case.frame, **settings))
    return Answer.of(fit.coef().index, fit.coef(), fit.se())


@peer("rustystats")
def rustystats(case: Case, clock: Clock) -> Answer:
    import polars as pl
    import rustystats as rs

    model, data = case.model, pl.from_pandas(case.frame)
    terms = {name: {"type": "linear"} for name in model.numeric}
    terms |= {name: {"type": "categorical"} for name in model.factors}
    settings = {"family": "negbinomial", "theta": "estimate"} if model.family == "negbin" else {"family": model.family}

    def call() -> tuple[Any, np.ndarray]:
        fit = rs.glm_dict("y", terms, data, **settings).fit()
        return fit, fit.bse()

    fit, se = clock(call)
    return Answer.of(fit.feature_names, fit.params, se)


@peer("glmm")
def glmm(case: Case, clock: Clock) -> Answer:
    import glmm

    model, formula = case.model, case.model.formula
    family = "negativebinomial" if model.family == "negbin" else model.family
    # Without the extra tests that it runs by default. Both libraries use REML for a Gaussian model with groups.
    reml = family == "gaussian" and "|" in formula
    settings = {"anova_test": "Wald", "satterthwaite": False, "reml": reml, "nagq": model.options.get("quadrature", 1)}
    fit = clock(lambda: glmm.fit(case.frame, formula, family, **settings))
    return Answer.of(fit.names, fit.beta, fit.se)


def statsmodels_fit(case: Case) -> Any:
    """From arrays, which is faster than its formulas."""
    import statsmodels.api as sm
    from statsmodels.miscmodels.tmodel import TLinearModel

    y, x = case.frame["y"], sm.add_constant(case.frame[case.model.numeric].to_numpy())
    match case.model.family:
        case "gaussian":
            fit = sm.OLS(y, x).fit()
        case "binomial":
            fit = sm.Logit(y, x).fit(disp=False)
        case "negbin":
            fit = sm.NegativeBinomial(y, x).fit(method="newton", disp=False)
        case "multinomial":
            fit = sm.MNLogit(y.cat.codes, x).fit(disp=False)
        case "zero_inflated":
            fit = sm.ZeroInflatedPoisson(y, x).fit(disp=False, maxiter=500)
        case "student_t":
            fit = TLinearModel(y.to_numpy(), x).fit(method="bfgs", disp=False, maxiter=500, gtol=1e-6)
    _ = fit.bse
    return fit


@peer("statsmodels")
def statsmodels(case: Case, clock: Clock) -> Answer:
    import statsmodels.api  # noqa: F401 (loaded off the clock)

    fit = clock(lambda: statsmodels_fit(case))
    names: list[Any] = ["Intercept", *case.model.numeric]
    if case.model.family == "multinomial":
        names = list(product(case.frame["y"].cat.categories[1:], names))
    if case.model.family == "zero_inflated":
        # Its standard errors here differ from those of pscl and glmmTMB, so only its estimates are compared.
        return Answer.of([("zero", "Intercept"), *product(["count"], names)], fit.params)
    # The family's own parameters come last, and are left out.
    return Answer.of(names, *(np.ravel(values, "F")[: len(names)] for values in (fit.params, fit.bse)))


def after_statsmodels(
    verb: Callable[[Any, Case], Any], answer: Callable[[Any], Answer | None] = lambda _: None
) -> Contender:
    """Time one method of a finished fit."""

    def run(case: Case, clock: Clock) -> Answer | None:
        return answer(clock(lambda fit: verb(fit, case), fresh=lambda: statsmodels_fit(case)))

    return Contender("statsmodels", run)


get_margeff = after_statsmodels(
    lambda fit, case: fit.get_margeff(),
    lambda found: Answer.of(found.results.model.exog_names[1:], found.margeff, found.margeff_se),
)
