import numpy as np
import pandas as pd
import pytest

import linkfit as lf

DEATHS = {"North": [12, 31, 54], "South": [9, 22, 61, 17], "Island": [4], "West": [15, 28, 40]}


def with_subtotals(first):
    rows = []
    for region, counts in DEATHS.items():
        towns, total = [(region, "town", count) for count in counts], [(region, "region", sum(counts))]
        rows += total + towns if first else towns + total
    return pd.DataFrame(rows, columns=["region", "kind", "deaths"])


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("grand", [True, False])
def test_subtotals_are_refused_until_a_subset_leaves_them_out(first, grand):
    data = with_subtotals(first)
    if grand:
        total = pd.DataFrame({"region": ["Country"], "kind": "country", "deaths": data["deaths"].sum() // 2})
        data = pd.concat([total, data] if first else [data, total], ignore_index=True)
    with pytest.raises(lf.DataError, match=f"4 rows, the first at row {int(grand) if first else 3}, hold the sums"):
        lf.fit("deaths ~ 1", data, "poisson")
    assert lf.fit("deaths ~ region", data, "poisson", subset="kind == 'town'").nobs == 11


def test_a_level_of_totals_is_found_in_any_order_of_the_rows():
    counts = {"Male": [10, 25, 70], "Female": [8, 19, 66], "Both sexes": [18, 44, 136]}
    data = pd.DataFrame([(sex, y) for sex, ys in counts.items() for y in ys], columns=["sex", "y"])
    with pytest.raises(lf.DataError, match="'sex' is 'Both sexes'"):
        lf.fit("y ~ sex", data, "poisson")
    assert lf.fit("y ~ sex", data.assign(y=data["y"] + 1), "poisson").nobs == 9


def test_small_counts_are_not_taken_for_subtotals():
    rng = np.random.default_rng(0)
    for rows in range(6, 106):
        assert lf.fit("y ~ 1", {"y": rng.geometric(0.4, 6 + rows % 20)}, "poisson").converged
