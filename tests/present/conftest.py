import matplotlib.pyplot as plt
import pytest

import linkfit as lf

ARMS = {"control": ("control_deaths", "control_total"), "treated": ("treated_deaths", "treated_total")}


@pytest.fixture(autouse=True)
def figures_stay_off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def rates():
    return lf.fit("Deaths ~ Age + Region + Sex", lf.datasets.load("vadeaths"), "poisson", exposure="Population")


@pytest.fixture(scope="session")
def wells():
    return lf.datasets.load("wells")


@pytest.fixture(scope="session")
def herds():
    formula = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"
    return lf.sample(formula, lf.datasets.load("cbpp"), "binomial", seed=1)


@pytest.fixture(scope="session")
def trials():
    return lf.meta_analysis(lf.datasets.load("betablockers"), **ARMS, seed=1)


@pytest.fixture(scope="session")
def trials_by_ml():
    return lf.meta_analysis(lf.datasets.load("betablockers"), **ARMS, model="normal", method="reml")


@pytest.fixture(scope="session")
def league():
    return lf.paired(lf.datasets.load("football"), first="home", second="away", result="result")


@pytest.fixture(scope="session")
def odd_names():
    """Names that mean something in HTML, TeX, Markdown or a spreadsheet."""
    data = lf.datasets.load("vadeaths").rename(columns={"Sex": "=1+1", "Deaths": "$n$ <b>"})
    data["=1+1"] = data["=1+1"].map({"Male": "_a|b", "Female": r"$\frac$ & <script>"})
    data["Age"] = data["Age"].map("$^{}$".format)
    return lf.fit("`$n$ <b>` ~ Age + `=1+1` + Age:log(Population)", data, "poisson")
