"""The elastic net. A model's `options` are `l1_ratio`, and either a `strength` or `folds` (a column) for a path.

A path's answer is its cross-validated deviance at every tenth of the same 100 strengths. A single fit's is its slopes.
"""

from typing import Any

import numpy as np

from benchmarks.clock import Clock
from benchmarks.contenders import ours
from benchmarks.contenders.peers import peer
from benchmarks.contenders.r import r
from benchmarks.job import Answer, Case

COMPARED = range(0, 70, 10)  # glmnet may end a path early


def along_path(deviances: Any) -> Answer:
    return Answer.of([f"strength{i + 1}" for i in COMPARED], np.asarray(deviances)[list(COMPARED)])


@ours.linkfit
def elastic_net(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    model, penalty = case.model, lf.ElasticNet(**case.model.options)
    fit = clock(lambda: lf.fit("y ~ .", case.frame, model.family, penalty=penalty))
    if "folds" in model.options:
        return along_path(fit.path["cv_deviance"])
    return Answer.of(model.numeric, fit.coef[model.numeric])


@peer("adelie")
def adelie(case: Case, clock: Clock) -> None:
    """It draws its own folds, so its deviances cannot be compared."""
    import os

    import adelie as ad

    model, threads = case.model, len(os.sched_getaffinity(0))
    family = {"binomial": ad.glm.binomial, "poisson": ad.glm.poisson}[model.family]

    def call() -> Any:
        x = case.frame[model.numeric].to_numpy()
        x, y = np.asfortranarray((x - x.mean(axis=0)) / x.std(axis=0)), case.frame["y"].to_numpy(float)
        settings = {"min_ratio": 1e-4 if model.rows > model.numbers else 1e-2, "alpha": model.options["l1_ratio"]}
        return ad.cv_grpnet(x, family(y), n_folds=10, seed=0, n_threads=threads, progress_bar=False, **settings)

    clock(call)


@peer("glum")
def glum(case: Case, clock: Clock) -> Answer:
    from glum import GeneralizedLinearRegressor

    model = case.model
    settings = {"alpha": model.options["strength"], "l1_ratio": model.options["l1_ratio"], "scale_predictors": True}
    estimator = GeneralizedLinearRegressor(family=model.family, gradient_tol=1e-6, **settings)
    fit = clock(lambda: estimator.fit(case.frame.drop(columns="y"), case.frame["y"]))
    return Answer.of(model.numeric, fit.coef_[: model.numbers])


def glmnet_path(family: str, l1_ratio: float, is_strict: bool = False) -> Any:
    """A strict call, for a tall design, fits every fold closely at every strength. The default interpolates."""
    model = f"as.matrix(d[grep('^x', names(d))]), d$y, family = '{family}', alpha = {l1_ratio}"
    first = f"glmnet({model}, nlambda = 3, lambda.min.ratio = 0.99)$lambda[1]"
    strictly = f", lambda = {first} * 1e-4^(0:99 / 99), thresh = 1e-9" if is_strict else ""
    call = f"cv.glmnet({model}, foldid = d$fold + 1{strictly})"
    at = f"seq(1, {COMPARED.stop}, {COMPARED.step})"
    return r("glmnet", call, f"cbind(setNames(m$cvm[{at}], paste0('strength', {at})))")


def glmnet_with_factors(family: str, l1_ratio: float, strength: float) -> Any:
    """With a column for every level, in a sparse matrix."""
    levels = "lapply(Filter(is.factor, d), function(f) Matrix::t(Matrix::fac2sparse(f)))"
    columns = f"do.call(cbind, c(list(as.matrix(d[grep('^x', names(d))])), {levels}))"
    call = f"glmnet({columns}, d$y, '{family}', alpha = {l1_ratio}, lambda = {strength})"
    return r("glmnet", call, "as.matrix(m$beta[grep('^x', rownames(m$beta)), , drop = FALSE])")
