"""The peers of meta-analysis: R's metafor, and a PyMC model of a network."""

import numpy as np
import pandas as pd
import scipy

from benchmarks.contenders.nutpie import sampling
from benchmarks.contenders.r import r

leave_one_out = r(
    "metafor",
    "rma(y, v, data = d, test = 'knha'); limits <- confint(m)$random; left <- leave1out(m)",
    "cbind(c(mean_effect = m$b[1], tau2_lower = limits[1, 2], tau2_upper = limits[1, 3], "
    "setNames(left$estimate, paste('without', d$study))))",
)
three_levels = r(
    "metafor",
    "rma.mv(y, v, random = ~ 1 | cluster / study, data = d, sparse = TRUE)",
    "cbind(c(mean_effect = m$b[1], se = m$se, sd_cluster = sqrt(m$sigma2[1]), sd_effect = sqrt(m$sigma2[2])))",
)


def network_model(arms: pd.DataFrame) -> dict[str, list[str]]:
    """A free level for each study, and non-centred deviations of its arms."""
    import pymc as pm

    study, treatment = arms["study"].to_numpy(), pd.factorize(arms["treatment"], sort=True)[0]
    names = sorted(set(arms["treatment"]))[1:]
    effects = pm.math.concatenate([[0.0], pm.Normal("effects", 0, 2.5, shape=len(names))])
    sd, levels = pm.HalfNormal("sd", 1), pm.Normal("levels", 0, 10, shape=int(study.max()) + 1)
    # Within a study, an orthonormal basis of the contrasts, so that no effect is confounded with its level.
    basis = scipy.linalg.block_diag(*(scipy.linalg.helmert(count).T for count in np.bincount(study)))
    means = np.equal.outer(study, study) / np.bincount(study)[study]
    centred = (np.eye(len(study)) - means) @ np.eye(len(names) + 1)[treatment]
    deviations = sd / np.sqrt(2) * pm.math.dot(basis, pm.Normal("z", shape=basis.shape[1]))
    eta = levels[study] + pm.math.dot(centred, effects) + deviations
    pm.Binomial("events", arms["total"].to_numpy(), logit_p=eta, observed=arms["events"].to_numpy())
    return {"effects": [f"effect[{name}]" for name in names], "sd": ["sd_effect"]}


network = sampling(lambda case: network_model(case.frame))
