"""The reports of several fits of one model: those that were pooled, and those of `lf.fit_each`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from linkfit.errors import listing
from linkfit.model.parameter_table import spelled
from linkfit.present.each_summary import DISCOVERY_RATE, summarize_each
from linkfit.present.figures.each import panel_of_each, telling_terms
from linkfit.present.panels import Points
from linkfit.present.report.page import Check, Page, Picture, Story
from linkfit.results.each import EachResult

_MOST_PICTURES = 6


def pooled_page(pooled: Any, labels: bool) -> Page:
    """The pooled estimates, with the checks of the first imputation, since only a completed copy has rows."""
    first = pooled.fits[0].presenter().page(labels)
    note = f"The estimates are pooled over {len(pooled.fits)} imputations. The checks are those of the first."
    return replace(
        pooled.presenter().page(labels),
        checks=first.checks,
        check_pictures=first.check_pictures,
        left_out=f"{note} {first.left_out}".strip(),
    )


def each_page(fits: EachResult[Any], labels: bool) -> Page:
    """Each term across the levels, which are named only if `labels` is True."""
    table, sections = fits.tidy(), summarize_each(fits).sections
    found = (table["qvalue"] < DISCOVERY_RATE).groupby(table.index.codes[1]).sum().set_axis(table.index.levels[1])
    terms = telling_terms(list(found.index))[:_MOST_PICTURES]
    panels = [panel_of_each(fits, None if labels else "volcano", term, 0.95) for term in terms]
    panels = [replace(each, named=[]) if isinstance(each, Points) and not labels else each for each in panels]
    story = Story(
        f"One {fits.family.name} model for each {fits.by}",
        fits.formula,
        [f"Each of {len(fits):,} levels of {fits.by} has its own fit, which uses no other level's rows."],
        [],
        f"A level counts as a discovery if its q-value is below {DISCOVERY_RATE}.",
        [f"{spelled(term)} is a discovery in {found[term]:,} of the levels." for term in terms],
    )
    return Page(
        story=story,
        estimate_pictures=[Picture("levels", [panel], "One estimate for each level.") for panel in panels],
        rates=[],
        rate_pictures=[],
        checks=list(_troubles(fits, labels)),
        check_pictures=[],
        summary=sections if labels else sections[:2],  # the rest names levels
        left_out="No level's model is checked against its rows here. For that, see the level's own report.",
        is_posterior=False,
    )


def _troubles(fits: EachResult[Any], labels: bool) -> Iterator[Check]:
    for what, levels, member in (("no fit", fits.failed, "failed"), ("a warning", fits.warnings, "warnings")):
        finding = f"Levels with {what}: {len(levels):,}{f' ({listing(levels)})' if labels and levels else ''}."
        yield Check(member.capitalize(), "note" if levels else "passed", finding, f"See .{member} for the reasons.")
