"""The summary of a paired comparison, in the user's own names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from linkfit.present import posterior_summary, summaries
from linkfit.present.summary import Section, Summary
from linkfit.ratings.pairing import ADVANTAGE
from linkfit.ratings.posterior import PairedPosteriorResult
from linkfit.ratings.results import Paired, PairedFitResult

_LISTED = 40  # players
_INTERVALS_UP_TO = 2_000  # players; for more, a summary would wait seconds for a matrix's inverse


def of_fit(fit: PairedFitResult) -> Summary:
    sections = [*summaries.estimates(fit, players=False), Section(lines=summaries.measures(fit))]
    return _assembled(fit, summaries.method_of(fit), sections, fit.remarks)


def of_posterior(posterior: PairedPosteriorResult) -> Summary:
    others = posterior.tidy().drop([f"ability[{player}]" for player in posterior.players], errors="ignore")
    table = posterior_summary.formatted(others) if len(others) else None
    sections = [Section("Posterior", table), posterior_summary.priors(posterior)]
    return _assembled(posterior, posterior_summary.method_of(posterior), sections, [posterior.verdict()])


def _assembled(result: Paired, method: str, sections: Sequence[Section], remarks: Sequence[str]) -> Summary:
    return Summary(
        [_heading(result, method), _ranking(result), *sections, Section(lines=[*_reading(result), *remarks])]
    )


def _heading(result: Paired, method: str) -> Section:
    roles = result.model.spec.roles
    given = [f"{role}: {name}" for role, name in roles._asdict().items() if name and "cluster" not in role]
    unit = "Games" if len(result.pairing.outcome) == 1 else "Rows of counts"
    model = "Bradley-Terry, with Davidson's draws" if result.family.constants else "Bradley-Terry"
    if result.pairing.hierarchical:
        model += ", hierarchical abilities"
    return Section(
        lines=[
            f"Paired comparison: {result.formula}",
            f"Model: {model}",
            f"Method: {method}",
            ", ".join([f"{unit}: {result.nobs:,}", f"players: {len(result.players):,}", *given]),
        ]
    )


def _ranking(result: Paired) -> Section:
    count, reference = len(result.players), result.pairing.reference
    table = result.ranking(intervals=count <= _INTERVALS_UP_TO and result.has_errors).head(_LISTED)
    shown = pd.DataFrame(
        {"Rank": table["rank"].astype(object).map(_rank), "Ability": table["ability"].map("{:.3f}".format)}
    )
    if "se" in table:
        for name, title in {"se": "Std. Error", "lower": "2.5%", "upper": "97.5%"}.items():
            shown[title] = table[name].map("{:.3f}".format)
        ends = zip(table["rank_lower"], table["rank_upper"], strict=True)
        shown["Rank, 95%"] = ["NaN" if low is pd.NA else f"{low} to {high}" for low, high in ends]
    origin = "the finite ones sum to 0" if reference is None else f"that of {reference!r} is 0"
    lines = [f"Abilities are on the logit scale, and {origin}."]
    if count > _LISTED:
        lines.append(f"These are the first {_LISTED} of {count:,} players; see ranking().")
    return Section("Ranking", shown.replace("nan", "NaN"), lines)


def _rank(rank: object) -> str:
    return "NaN" if rank is pd.NA else str(rank)


def _reading(result: Paired) -> list[str]:
    pairing, omitted, lines = result.pairing, result.omitted, []
    if pairing.advantage:
        ground = f", times {pairing.advantage!r}" if isinstance(pairing.advantage, str) else ""
        lines.append(f"The advantage is added to the ability of {pairing.first!r}{ground}.")
    if unfinished := pairing.unfinished:
        lines.append(f"{unfinished:,} unfinished {'game was' if unfinished == 1 else 'games were'} left out.")
    originals = {pairing.alias(name): name for name in (pairing.first, pairing.second, *pairing.outcome)}
    originals |= {ADVANTAGE: pairing.advantage} if isinstance(pairing.advantage, str) else {}
    columns = Counter({originals.get(name, name): count for name, count in omitted.columns.items()})
    columns -= Counter({pairing.outcome[0]: unfinished})
    return lines + summaries.reading(result, replace(omitted, missing=omitted.missing - unfinished, columns=columns))
