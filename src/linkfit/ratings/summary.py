"""The summary of a paired comparison or of rankings, in the user's own names."""

from collections import Counter
from dataclasses import replace
from typing import Any

import pandas as pd

from linkfit.errors import listing
from linkfit.model.omissions import describe_omissions
from linkfit.present import fit_summary, posterior_summary
from linkfit.present.sections import data_notes, given_roles
from linkfit.present.summary import HEADINGS, Section, Summary
from linkfit.ratings.pairing import ADVANTAGE
from linkfit.ratings.rankings import Ranked
from linkfit.ratings.rated import Rated, RatedFit, RatedPosterior
from linkfit.ratings.results import Paired

_LISTED = 40  # players
INTERVALS_UP_TO = 2_000  # players; for more, a summary would wait seconds for a matrix's inverse


def of_games(result: Paired, scale: str, anchor: Any) -> Summary:
    """The summary of `lf.paired`: the ranking of all the games, and then that of each category."""
    rankings = [_ranking(result, scale, anchor, "The latest abilities" if result.setup.time else "Abilities")]
    if result.categories:
        for category, table in result.leaderboards(scale, anchor=anchor).groupby("category", sort=False):
            rankings.append(
                Section(f"Ranking in {category}", _shown(table.droplevel(0), scale), _cut_short(len(table)))
            )
    return Summary([_heading(result), *rankings, *_other_sections(result, _reading(result))])


def of_contests(result: Ranked, scale: str, anchor: Any) -> Summary:
    """The summary of `lf.rankings`."""
    heading = [
        f"Rankings: {result.formula}",
        f"Model: Plackett-Luce{', hierarchical abilities' if result.setup.hierarchical else ''}",
        f"Method: {_method(result)}",
        f"Contests: {result.nobs:,}, players: {len(result.players):,}",
    ]
    others = _other_sections(result, describe_omissions(result.omitted))
    return Summary([Section(lines=heading), _ranking(result, scale, anchor), *others])


def _method(result: Rated) -> str:
    if isinstance(result, RatedFit):
        return fit_summary.method_of(result)
    assert isinstance(result, RatedPosterior)
    return posterior_summary.method_of(result)


def _other_sections(result: Rated, on_data: list[str]) -> list[Section]:
    """The parameters other than the abilities, a fit's measures or a posterior's priors, and the closing notes."""
    if isinstance(result, RatedFit):
        measures = (
            fit_summary.measures(result)
            if isinstance(result, Paired)
            else [f"Log-likelihood: {result.loglik:.2f}, AIC: {result.aic:.2f}"]
        )
        notes = [*on_data, *result.remarks]
        return [*fit_summary.estimates(result, players=False), Section(lines=measures), Section(lines=notes)]
    assert isinstance(result, RatedPosterior)
    others = result.tidy().drop([f"ability[{player}]" for player in result.players], errors="ignore")
    table = posterior_summary.formatted(others) if len(others) else None
    return [Section("Posterior", table), posterior_summary.priors(result), Section(lines=[*on_data, result.verdict()])]


def _heading(result: Paired) -> Section:
    unit = "Games" if len(result.setup.outcome) == 1 else "Rows of counts"
    model = "Bradley-Terry, with Davidson's draws" if result.family.constants else "Bradley-Terry"
    if result.setup.ties == "half":
        model += ", with a draw as half a win and half a loss"
    if result.setup.time:
        model += f", abilities that drift with {result.setup.time!r}"
    elif result.setup.hierarchical:
        model += ", hierarchical abilities"
    return Section(
        lines=[
            f"Paired comparison: {result.formula}",
            f"Model: {model}",
            f"Method: {_method(result)}",
            ", ".join([f"{unit}: {result.nobs:,}", f"players: {len(result.players):,}", *given_roles(result)]),
        ]
    )


def _ranking(result: Rated, scale: str, anchor: Any, subject: str = "Abilities") -> Section:
    """The best players, and where their scale has its origin."""
    count, reference, zero = len(result.players), result.setup.reference, 1500 if scale == "elo" else 0
    table = result.ranking(scale, anchor=anchor, intervals=count <= INTERVALS_UP_TO and result.has_errors)
    origin = f"the finite ones average {zero}" if scale == "elo" else "the finite ones sum to 0"
    if anchor is not None or reference is not None:
        origin = "that of {!r} is {:g}".format(*anchor or (reference, zero))
    lines = [f"{subject} are on the {'Elo' if scale == 'elo' else 'logit'} scale, and {origin}.", *_cut_short(count)]
    return Section("Ranking", _shown(table, scale), lines)


def _cut_short(count: int) -> list[str]:
    return [f"These are the first {_LISTED} of {count:,} players; see ranking()."] if count > _LISTED else []


def _shown(ranking: pd.DataFrame, scale: str) -> pd.DataFrame:
    table, rounded = ranking.head(_LISTED), ("{:.1f}" if scale == "elo" else "{:.3f}").format
    shown = pd.DataFrame({"Rank": table["rank"].astype("string").fillna("NaN")})
    titles = {"ability": "Elo" if scale == "elo" else "Ability", **HEADINGS}
    for name in table.columns.intersection(list(titles)):
        shown[titles[name]] = table[name].map(rounded)
    if "se" in table:
        ends = zip(table["rank_lower"], table["rank_upper"], strict=True)
        shown["Rank, 95%"] = ["NaN" if low is pd.NA else f"{low} to {high}" for low, high in ends]
    if table["games"].notna().all():
        shown["Games"], shown["Score"] = table["games"].map("{:,}".format), table["score"].map("{:.1%}".format)
    return shown.replace("nan", "NaN")


def _reading(result: Paired) -> list[str]:
    pairing, omitted, lines = result.setup, result.omitted, []
    if pairing.advantage:
        ground = f", times {pairing.advantage!r}" if isinstance(pairing.advantage, str) else ""
        lines.append(f"The advantage is added to the ability of {pairing.first!r}{ground}.")
    if unfinished := pairing.unfinished:
        lines.append(f"{unfinished:,} unfinished {'game was' if unfinished == 1 else 'games were'} left out.")
    if unlinked := pairing.unlinked:
        lines.append(
            f"{len(unlinked):,} players never meet those who are rated, so their {pairing.unlinked_games:,} rows were "
            f"left out: {listing(unlinked, _LISTED)}."
        )
    lines += [f"sd({name}) is held at {value:g}." for name, value in pairing.spreads]
    if pairing.time and pairing.is_dated:
        lines.append("sd(drift) is for one year.")
    originals = {pairing.alias(name): name for name in (pairing.first, pairing.second, *pairing.outcome)}
    originals |= {ADVANTAGE: pairing.advantage} if isinstance(pairing.advantage, str) else {}
    columns = Counter({originals.get(name, name): count for name, count in omitted.columns.items()})
    columns -= Counter({pairing.outcome[0]: unfinished, pairing.first: pairing.unlinked_games})
    return lines + data_notes(
        result, replace(omitted, missing=omitted.missing - unfinished - pairing.unlinked_games, columns=columns)
    )
