"""Results of every kind, and everything that can be asked of one."""

import warnings
from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd

import linkfit as lf
from linkfit.design import assembly

_SAMPLING = {"chains": 2, "draws": 25, "warmup": 60, "seed": 1}


def people(rows=120, seed=3, places=8):
    rng = np.random.default_rng(seed)
    x, place = rng.uniform(1, 4, rows), np.arange(rows) % places
    kind = rng.choice(["a", "b", "c"], rows)
    eta = 0.4 * (x - 2.5) + 0.5 * (kind == "b") + rng.normal(0, 0.6, places)[place] * (1 + (x - 2.5) * np.cos(place))
    time = rng.uniform(2, 6, rows)
    columns = {
        "x": x,
        "kind": kind,
        "place": place,
        "year": np.arange(rows) // places % 5,
        "stamp": 1.7e9 + 10 * x + rng.normal(size=rows),
        "time": time,
        "amount": eta + rng.normal(0, 0.5, rows),
        "count": rng.negative_binomial(3, 3 / (3 + time * np.exp(eta))) * (rng.random(rows) > 0.25),
        "event": (eta + rng.logistic(size=rows) > 0).astype(int),
        "grade": np.array(["low", "mid", "top"])[np.digitize(eta + rng.logistic(size=rows), [-0.5, 0.8])],
        "row": np.arange(rows),
    }
    data = pd.DataFrame(columns, pd.Index([f"patient-{i}" for i in range(rows)], name="patient"))
    return data.assign(x=data["x"].mask(data["row"] == 5), twice=2 * x)


def _separated():
    data = people()
    return data.assign(event=data["event"].mask(data["kind"] == "c", 1))


def trials():
    rng = np.random.default_rng(1)
    total, dose = rng.integers(80, 300, 10), rng.uniform(1, 3, 10)
    risk = rng.uniform(0.1, 0.4, 10)
    columns = {"a": rng.binomial(total, risk), "b": rng.binomial(total, risk * rng.uniform(0.3, 1.3, 10)), "n": total}
    return pd.DataFrame(columns | {"dose": dose, "name": list("ABCDEFGHIJ")})


def games(players=6, rows=150, unbeaten=False):
    rng = np.random.default_rng(2)
    first = np.arange(rows) % players
    second = (first + rng.integers(1, players, rows)) % players
    x, strength = rng.normal(size=rows), rng.normal(0, 0.7, players) + 99 * unbeaten * (np.arange(players) == 4)
    result = np.digitize(strength[first] - strength[second] + 0.3 * x + rng.logistic(size=rows), [-0.6, 0.3]) / 2
    return pd.DataFrame({"home": [f"P{i}" for i in first], "away": [f"P{i}" for i in second], "result": result, "x": x})


def _meta(data, **options):
    return lf.meta_analysis(data, control=("a", "n"), treated=("b", "n"), study="name", **options)


def _paired(data, **options):
    return lf.paired(data, "home", "away", "result", covariates="x", **options)


_many_places = partial(people, rows=630, places=210)
_GRADES = lf.Ordinal(order=["low", "mid", "top"], nonparallel=["x"])

# For each kind: its data, and how to fit them.
KINDS = {
    "single_level": (people, partial(lf.fit, "count ~ bs(x, df=4) + kind", family="negbin", exposure="time")),
    "transformed": (people, partial(lf.fit, "amount ~ poly(x, 2) + ns(time, df=2) + scale(row) + offset(log(time))")),
    "rebased": (people, partial(lf.fit, "amount ~ stamp + x + twice")),
    "separated": (_separated, partial(lf.fit, "event ~ x + kind", family="binomial")),
    "firth": (_separated, partial(lf.fit, "event ~ x + kind", family="binomial", method="firth")),
    "sandwich": (people, partial(lf.fit, "event ~ x * kind", family="binomial", link=lf.Robit(5), cluster="place")),
    "ordinal": (people, partial(lf.fit, "grade ~ x + kind", family=_GRADES)),
    "multinomial": (people, partial(lf.fit, "grade ~ x", family=lf.Multinomial(reference="mid"), method="poisson")),
    "zero_inflated": (people, partial(lf.fit, "count ~ x", family=lf.ZeroInflated(lf.NegBin(3), zero="kind"))),
    "multilevel": (people, partial(lf.fit, "amount ~ x + (1 + x | place) + (1 | kind)", method="reml")),
    "quadrature": (people, partial(lf.fit, "count ~ x + (1 | place)", family="poisson", exposure="time")),
    "huge_factor": (_many_places, partial(lf.fit, "amount ~ x + C(place)")),
    "huge_sandwich": (_many_places, partial(lf.fit, "amount ~ x + C(place)", cov="HC1")),
    "huge_few_clusters": (_many_places, partial(lf.fit, "amount ~ x + C(place)", cluster="year")),
    "huge_many_clusters": (_many_places, partial(lf.fit, "amount ~ x + C(place)", cluster="row")),
    "posterior": (people, partial(lf.sample, "count ~ x + kind + (1 | place)", family="negbin", **_SAMPLING)),
    "meta_fit": (trials, partial(_meta, model="normal", method="reml", moderators="dose")),
    "meta_posterior": (trials, partial(_meta, **_SAMPLING)),
    "paired": (partial(games, unbeaten=True), _paired),
    "paired_hierarchy": (games, partial(_paired, hierarchical=True, reference="P1")),
    "paired_posterior": (games, partial(_paired, method="bayes", **_SAMPLING)),
    "huge_league": (partial(games, players=205, rows=2_500), _paired),
}


def huge_from_few():
    """Makes 200 levels count as huge, so that the forms for huge models can be tested on small ones."""
    return mock.patch.multiple(assembly, _DENSE_UP_TO=200, _DENSE_SIGNED_LEVELS=200)


@cache
def fitted(kind):
    """The result and its data."""
    make, fit = KINDS[kind]
    data = make()
    with huge_from_few(), warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LinkfitWarning)
        return fit(data), data


def new_rows(data):
    return data.iloc[3:15].reset_index(drop=True)


def questions(result, data):
    """What a result must answer without its rows."""
    new, names = new_rows(data), result.coef.index
    strangers = new.assign(place=10**6) if "| place" in result.formula else new
    asked = {
        "summary": lambda: str(result.summary()),
        "html": result._repr_html_,
        "tidy": result.tidy,
        "coef": lambda: result.coef,
        "facts": lambda: (repr(result), result.n_dropped, result.aliased, result.family, result.converged),
        "confint": result.confint,
        "ranef": lambda: result.ranef,
        "contrast": lambda: result.contrast({names[0]: 1, names[-1]: -1}),
        "link": lambda: result.predict(new, type="link", interval="confidence"),
        "mean": lambda: result.predict(new, interval="confidence"),
        "outcome": lambda: result.predict(new, interval="prediction"),
        "strangers": lambda: result.predict(strangers, interval="confidence"),
        "average": lambda: result.predict(new, groups="average"),
        "effects": lambda: result.marginal_effects(data=new, variables="x" if len(names) > 30 else None),
        "score": lambda: result.log_score(new),
    }
    asked |= {name: getattr(result, name) for name in ("ranking", "odds_ratios") if hasattr(result, name)}
    if isinstance(result, lf.Fit):
        asked["measures"] = lambda: pd.Series([result.aic, result.bic, result.deviance, result.null_deviance])
        asked["compare"] = lambda: lf.compare(a=result, b=result)
        asked["spreads"] = lambda: result.varcomp_intervals(method="wald")
        asked["wald"] = lambda: result.wald({names[-1]: 1}).pvalue
    else:
        asked["draws"] = lambda: dict(result.draws)
    return asked


def questions_of_rows(result):
    asked = {
        "fitted": result.predict,
        "simulate": lambda: result.simulate(2, seed=1),
        "check": lambda: result.check(20),
    }
    asked |= {name: getattr(result, name) for name in ("crosstable", "studies") if hasattr(result, name)}
    if not isinstance(result, lf.Fit):
        return asked | {"loo": lambda: result.loo().pointwise}
    return asked | {
        "residuals": result.residuals,
        "influence": result.influence,
        "drop1": result.drop1,
        "profile": lambda: result.confint(method="profile", names=[result.coef.index[-1]]),
    }


def answers(asked):
    """Each answer, or the LinkfitError given in its place."""
    found = {}
    for name, question in asked.items():
        try:
            with huge_from_few(), warnings.catch_warnings():
                warnings.simplefilter("error")
                warnings.simplefilter("ignore", lf.LinkfitWarning)
                found[name] = question()
        except lf.LinkfitError as error:
            found[name] = error
    return found


def assert_same(found, expected, rtol=0.0, name=""):
    """Equal to the last bit, unless `rtol` says otherwise."""
    assert type(found) is type(expected), (name, found, expected)
    closeness = {"rtol": rtol, "atol": rtol * 1e-3, "check_exact": not rtol, "obj": name}
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_same(found[key], expected[key], rtol, f"{name}/{key}")
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, **closeness)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, **closeness)
    elif isinstance(expected, float | np.ndarray):
        np.testing.assert_allclose(found, expected, rtol=rtol, err_msg=name)
    else:
        assert str(found) == str(expected) if isinstance(expected, Exception) else found == expected, name


def telling_numbers(result, new):
    """Between them, these depend on every part of a model file."""
    found = {"coef": result.coef, "se": result.se, "predictions": result.predict(new, interval="confidence")}
    return {name: values.to_numpy().tolist() for name, values in found.items()}
