import pytest

import linkfit as lf


@pytest.fixture(scope="session")
def bcg():
    return lf.datasets.load("bcg")


@pytest.fixture(scope="session")
def pool(bcg):
    """`lf.meta_analysis` of the BCG trials, or of other rows with their columns."""

    def analyse(data=bcg, **options):
        arms = {"control": ("control_cases", "controls"), "treated": ("vaccinated_cases", "vaccinated")}
        return lf.meta_analysis(data, **arms | {"study": "trial"} | options)

    return analyse


@pytest.fixture(scope="session")
def smoking():
    return lf.datasets.load("smoking")


@pytest.fixture(scope="session")
def link(smoking):
    """`lf.network_meta` of the smoking trials, or of other rows with their columns."""
    return lambda data=smoking, **options: lf.network_meta(data, "study", "treatment", ("quit", "n"), **options)
