"""The syntax of the commands that fit a model, predict from one, or run an example."""

import argparse

from linkfit.cli.flags import (
    FAMILY,
    OUTPUT,
    PENALTY,
    PRESENTING,
    QUADRATURE,
    READING,
    SAMPLING,
    SANDWICH,
    THREADS,
    UNKNOWN,
    WEIGHTS,
    plot_flag,
)
from linkfit.cli.lists import NamedNumber, NamedNumbers, Words
from linkfit.cli.table_commands import MODEL, TABLE_COMMANDS
from linkfit.cli.usage import Flag, FlagGroup, Positional, Syntax


def _switch_or_column(word: str) -> bool | str:
    return {"true": True, "false": False}.get(word.lower(), word)


def _figures(plots: str) -> FlagGroup:
    return FlagGroup("figures", "output", plot_flag(plots))


def _review_output(tables: str, plots: str, *others: Flag) -> FlagGroup:
    listed = Flag("--tables", "NAME", f"also print these: {tables}", action=Words)
    return FlagGroup("tables and figures", "output", listed, plot_flag(plots), *others)


def _ratings_output(plots: str) -> FlagGroup:
    return FlagGroup(
        "leaderboards and figures",
        "output",
        Flag("--scale", "NAME", "logit (default) or elo", choices=["logit", "elo"]),
        Flag("--anchor", "PLAYER=RATING", "move every rating so that this player has that one", action=NamedNumber),
        plot_flag(plots),
    )


_FILE = Positional("data", "FILE", "CSV, Excel, Parquet, Stata, SPSS or Arrow; - is standard input")
_FORMULA = Positional("formula", "FORMULA", "in quotes, such as 'y ~ x + (1 | school)'")
_STUDY = Flag("--study", "COLUMN", "the studies' names")
_REGRESSION = [
    Flag("--exposure", "COLUMN", "its logarithm is added to the offset"),
    Flag("--subset", "CONDITION", "fit only the rows that meet it, such as 'age >= 18'"),
    *WEIGHTS,
    THREADS,
]
_RATINGS = [
    Flag("--reference", "PLAYER", "whose ability is 0; by default the abilities sum to 0"),
    Flag("--hierarchical", None, "draw the abilities from a normal distribution"),
    THREADS,
]
_CELLS = {"tp": "true positives", "fp": "false positives", "fn": "false negatives", "tn": "true negatives"}

_FIT = FlagGroup(
    "model",
    "verb",
    *_REGRESSION,
    Flag("--method", "NAME", "ml, firth, poisson or reml (default: reml for a Gaussian model with groups, else ml)"),
    QUADRATURE,
    Flag(
        "--stream", None, "read the file in blocks; by default, if it is large", action=argparse.BooleanOptionalAction
    ),
    Flag("--device", "NAME", "cpu (default), or cuda for an NVIDIA GPU"),
    Flag("--by", "COLUMN", "fit the model to each of its levels"),
    *SANDWICH,
    Flag("--sampling-weights", "COLUMN", "a survey's weights; the errors then come from its design"),
    Flag("--strata", "COLUMN", "a survey's strata, within which --cluster gives the sampling units"),
)
_PATH = FlagGroup("penalty's output", "output", Flag("--path", None, "print the path of strengths too"))
_META = FlagGroup(
    "model",
    "verb",
    Flag("--control", "COLUMN", "the control arm's events and total, events and time, or mean, sd and n", action=Words),
    Flag("--treated", "COLUMN", "the same for the treated arm, or for the only one", action=Words),
    Flag("--measure", "NAME", "OR (default), RR, RD, IRR, MD, SMD, proportion, rate or correlation"),
    Flag("--estimate", "COLUMN", "ready-made effects, in place of the arms"),
    Flag("--se", "COLUMN", "their standard errors"),
    Flag("--variance", "COLUMN", "or their variances"),
    _STUDY,
    Flag("--model", "NAME", "exact (or bivariate), or normal"),
    Flag("--moderators", "TERMS", "what the effect varies with, such as 'year + dose'"),
    Flag("--subgroup", "COLUMN", "analyse each of its levels alone too"),
    Flag("--cluster", "COLUMN", "the effects are nested in its levels"),
    Flag("--method", "NAME", "bayes (default), reml, ml, dl, pm, common, mh or peto"),
    Flag("--test", "NAME", "knha (the default where it is defined) or z"),
    QUADRATURE,
    THREADS,
)
_META_OUTPUT = _review_output(
    "pooled, heterogeneity, studies, subgroups, subgroup-test, leave-one-out, egger or trim-and-fill",
    "forest, funnel, bubble, shrinkage, levels or leave-one-out",
)
_NETWORK = FlagGroup(
    "model",
    "verb",
    Flag("--study", "COLUMN", "each arm's study", required=True),
    Flag("--treatment", "COLUMN", "each arm's treatment", required=True),
    Flag("--arm", "COLUMN", "its events and total, or its mean, sd and n", action=Words, required=True),
    Flag("--reference", "TREATMENT", "that the others are set against; by default the one in most studies"),
    Flag("--measure", "NAME", "OR or MD by default; or RR, RD or IRR"),
    Flag("--method", "NAME", "bayes (default), reml or common"),
    THREADS,
)
_NETWORK_OUTPUT = _review_output(
    "league, ranking, heterogeneity or inconsistency",
    "network or forest",
    Flag("--better", "WAY", "for the ranking: lower (default) or higher", choices=["lower", "higher"]),
)
_ACCURACY = FlagGroup(
    "model",
    "verb",
    *(Flag(f"--{cell}", "COLUMN", f"the {text}; by default {cell}") for cell, text in _CELLS.items()),
    _STUDY,
    Flag("--method", "NAME", "bayes (default) or ml"),
    QUADRATURE,
    THREADS,
)
_ACCURACY_OUTPUT = _review_output("accuracy or studies", "sroc or forest")
_PAIRED = FlagGroup(
    "model",
    "verb",
    Flag("--first", "COLUMN", "the home side, or the player who moves first"),
    Flag("--second", "COLUMN", "the other"),
    Flag("--result", "COLUMN", "for the first: 1, 0.5, 0; 1-0, 1/2-1/2, 0-1; win, draw, loss; or the winner's name"),
    Flag("--counts", "COLUMN", "in place of --result: the first's wins, losses and perhaps draws", action=Words),
    Flag("--advantage", "COLUMN", "is 0 on neutral ground; or true (default), or false", type=_switch_or_column),
    Flag("--no-advantage", None, "the same as --advantage false", action="store_false", option="advantage"),
    Flag("--covariates", "TERMS", "added to the first's side, such as 'rest + travel'"),
    Flag("--ties", "NAME", "davidson (default) models draws; half counts each as half a win and half a loss"),
    Flag("--connected", "NAME", "if some players never meet the rest: error (default) or largest"),
    Flag("--time", "COLUMN", "numbers or dates, over which the abilities drift"),
    Flag("--spreads", "NAME=SD", "hold these, as in ability=0.8 drift=0.1", action=NamedNumbers),
    Flag("--by", "COLUMN", "also give a leaderboard for each of its levels"),
    Flag("--method", "NAME", "ml (default), poisson or bayes"),
    *WEIGHTS,
    *SANDWICH,
    *_RATINGS,
)
_RANKINGS = FlagGroup(
    "model",
    "verb",
    Flag("--contest", "COLUMN", "the race or the ballot; by default contest"),
    Flag("--player", "COLUMN", "the entrant; by default player"),
    Flag("--rank", "COLUMN", "1 is best, and an empty cell is behind all the others; by default rank"),
    Flag("--method", "NAME", "ml (default) or bayes"),
    *_RATINGS,
)
_PREDICT = FlagGroup(
    "predictions",
    "verb",
    Flag("--type", "NAME", "response (default) or link"),
    Flag("--interval", "NAME", "confidence or prediction"),
    Flag("--level", "P", "of the interval; by default 0.95", type=float),
    Flag("--groups", "NAME", "for group effects: conditional (default), zero or average"),
    UNKNOWN,
    THREADS,
)
_PREDICT_OUTPUT = FlagGroup(
    "output",
    "output",
    Flag("--keep", "COLUMN", "copy these columns to the output, as they were written", action=Words),
    Flag("--output", "FILE", ".csv or .parquet; by default CSV is printed"),
)
_SUMMARY_OUTPUT = FlagGroup("output", "output", *PRESENTING, plot_flag("any of the model's plots"))
_EXAMPLE_OUTPUT = FlagGroup(
    "output",
    "output",
    Flag("--report", "FILE", "write an HTML report of the example's last model"),
    plot_flag("one of that model's plots"),
    Flag("--csv", None, "print the example's data instead"),
)

COMMANDS = {
    "fit": Syntax(
        "Fit a regression by maximum likelihood.",
        "fitting",
        [_FORMULA, _FILE],
        [_FIT, PENALTY, _PATH, FAMILY, READING, OUTPUT, _figures("a plot, such as residuals or coefficients")],
    ),
    "sample": Syntax(
        "Draw from the posterior of a regression.",
        "fitting",
        [_FORMULA, _FILE],
        [
            FlagGroup("model", "verb", *_REGRESSION),
            FAMILY,
            SAMPLING,
            READING,
            OUTPUT,
            _figures("a plot, such as trace or predictive"),
        ],
    ),
    "meta": Syntax(
        "Combine studies, one to a row.", "reviews", [_FILE], [_META, SAMPLING, READING, OUTPUT, _META_OUTPUT]
    ),
    "network": Syntax(
        "Compare many treatments across trials, one arm to a row.",
        "reviews",
        [_FILE],
        [_NETWORK, SAMPLING, READING, OUTPUT, _NETWORK_OUTPUT],
    ),
    "accuracy": Syntax(
        "Combine studies of a diagnostic test, one to a row.",
        "reviews",
        [_FILE],
        [_ACCURACY, SAMPLING, READING, OUTPUT, _ACCURACY_OUTPUT],
    ),
    "paired": Syntax(
        "Rate players or teams from their games.",
        "ratings",
        [_FILE._replace(text=f"PGN, {_FILE.text}")],
        [_PAIRED, SAMPLING, READING, OUTPUT, _ratings_output("ranking, history or leaderboards")],
    ),
    "rankings": Syntax(
        "Rate players from races or ballots, one entrant to a row.",
        "ratings",
        [_FILE],
        [_RANKINGS, SAMPLING, READING, OUTPUT, _ratings_output("ranking")],
    ),
    "predict": Syntax(
        "Predict each row of a file from a saved model.",
        "predict",
        [MODEL, _FILE],
        [_PREDICT, READING, _PREDICT_OUTPUT],
    ),
    "summary": Syntax(
        "Print a saved model's summary, and write its report or plots.", "fitting", [MODEL], [_SUMMARY_OUTPUT]
    ),
    "example": Syntax(
        "Run an analysis of bundled data.",
        "example",
        [Positional("name", "NAME", "without one, the names are listed", "?")],
        [_EXAMPLE_OUTPUT],
    ),
    "compile": Syntax("Compile the inner loops now, so that no fit waits for that.", "compile", [], []),
    **TABLE_COMMANDS,
}
