"""The summary of estimates that were pooled over imputations."""

from linkfit.present import summaries
from linkfit.present.summary import Section, Summary, number
from linkfit.results.pooled import PooledResult


def of_pooled(pooled: PooledResult) -> Summary:
    shown = summaries.folded(pooled)[0]
    coefficients, *others = summaries.estimates(pooled)
    assert coefficients.table is not None
    table = coefficients.table.copy()
    table.insert(table.columns.get_loc("df"), "FMI", [f"{share:.2f}" for share in pooled.tidy()["fmi"][shown]])
    lines = [*coefficients.lines, "FMI is the fraction of the information that the missing values cost."]
    constants = [", ".join(f"{name}: {number(value, 5)}" for name, value in pooled.aux.items())] if pooled.aux else []
    return Summary(
        [
            summaries.heading(pooled, summaries.method_of(pooled)),
            coefficients._replace(table=table, lines=lines),
            *others,
            Section(lines=[*constants, *summaries.reading(pooled), *pooled.remarks]),
        ]
    )
