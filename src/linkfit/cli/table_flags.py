"""The commands that give a table from saved models, and their flags."""

from typing import Any, NamedTuple

from linkfit.cli.lists import Words


class Flag(NamedTuple):
    """One flag of a table's command. Without a `metavar`, it is a switch."""

    flag: str
    metavar: str | None
    text: str
    settings: dict[str, Any] = {}


class TableCommand(NamedTuple):
    """A command that gives a table. `positional` is its words after MODEL: option, metavar, count and help."""

    description: str
    flags: list[Flag]
    positional: tuple[str, str, str | None, str] | None = None


_REPEATED: dict[str, Any] = {"action": "extend", "nargs": "+"}
_AT = Flag("--at", "COLUMN=VALUE", "such as age=60, or age=40,60; may be repeated", _REPEATED)
_BY = Flag("--by", "COLUMN", "a table for each of its levels", {"action": Words})
_LEVEL = Flag("--level", "P", "of the intervals; by default 0.95", {"type": float})
_DATA = Flag("--data", "FILE", "the rows; needed unless the model was saved with --save-data")
_UNKNOWN = Flag("--unknown", "NAME", "for a level that the fit never saw: error (default), missing or reference")
_RATIOS = Flag("--exponentiate", None, "give odds or rate ratios")
_NUMBER = ("x", "COLUMN", None, "a column of numbers")

TABLE_COMMANDS = {
    "anova": TableCommand(
        "Test each term of a saved model, or two nested models that were saved with --save-data.",
        [Flag("--type", "N", "for the terms of one model: 2 (default) or 3", {"type": int})],
        ("second", "MODEL", "?", "a second one, in which the first is nested, or the other way round"),
    ),
    "compare": TableCommand(
        "Compare saved fits by AIC and BIC, or posteriors that were saved with --save-data by LOO.",
        [],
        ("others", "MODEL", "*", "more of them; each is labelled by its file's name"),
    ),
    "drop1": TableCommand("Test dropping each term of a model that was saved with --save-data.", []),
    "wald": TableCommand(
        "Test terms or coefficients of a saved model together.",
        [],
        ("hypothesis", "HYPOTHESIS", "*", "a term's name, or such as 'a = b'; without any, all the terms"),
    ),
    "contrast": TableCommand(
        "Estimate sums of a saved model's coefficients.",
        [_RATIOS, _LEVEL],
        ("expression", "SUM", "+", "such as 'race[black] - race[white]'"),
    ),
    "confint": TableCommand(
        "Give the intervals of a saved model's coefficients.",
        [Flag("--method", "NAME", "for a fit: wald (default), or profile if it was saved with --save-data"), _LEVEL],
    ),
    "proportional-odds": TableCommand("Test the slopes of an ordinal model that was saved with --save-data.", []),
    "check": TableCommand("Set the data beside simulations from a model that was saved with --save-data.", []),
    "overdispersion": TableCommand(
        "Test whether a saved model's counts vary more than it allows.",
        [Flag("--test", "NAME", "pearson, for the textbook's p-value")],
    ),
    "aux": TableCommand("Give the parameters of a saved model's family, with their intervals.", [_LEVEL]),
    "varcomp": TableCommand(
        "Give a saved model's group-level spreads, with their intervals.",
        [Flag("--method", "NAME", "profile (default) or wald"), _LEVEL],
    ),
    "r-squared": TableCommand("Give a saved model's R² and, with group-level terms, its intraclass correlation.", []),
    "influence": TableCommand(
        "Give the leverages and Cook's distances of a model that was saved with --save-data.",
        [Flag("--by", "GROUP", "for each level of a grouping factor, in place of each row")],
    ),
    "pool": TableCommand(
        "Combine saved fits to imputed data by Rubin's rules.",
        [_RATIOS, _LEVEL],
        ("others", "MODEL", "+", "the fits to the other imputations"),
    ),
    "effects": TableCommand(
        "Give a saved model's average marginal effects.",
        [
            Flag("--variables", "COLUMN", "by default all; age=40,60 gives 60 against 40", _REPEATED),
            _AT,
            _BY,
            Flag("--kind", "NAME", "difference (default) or ratio"),
            Flag("--contrast", None, "give each effect less that at the first level of --by or value of --at"),
            Flag("--groups", "NAME", "for group effects: average (default), conditional or zero"),
            _DATA,
            _LEVEL,
        ],
    ),
    "means": TableCommand(
        "Give a saved model's estimated marginal means.",
        [_BY, _AT, Flag("--type", "NAME", "response (default) or link"), _LEVEL],
        ("variables", "COLUMN", "*", "whose levels are wanted"),
    ),
    "pairs": TableCommand(
        "Compare those means, two at a time.",
        [
            _BY,
            _AT,
            Flag("--versus", "LEVEL", "set each other level against this one"),
            Flag("--adjust", "NAME", "tukey (default), holm (default with --versus), bonferroni or none"),
            _RATIOS,
            _LEVEL,
        ],
        ("variable", "COLUMN", "+", "whose levels are compared"),
    ),
    "ratios": TableCommand(
        "Give a saved model's odds or rate ratios along a number.",
        [
            Flag("--reference", "VALUE", "by default the round value nearest to the mean"),
            Flag("--values", "VALUE", "by default round ones across the data", {"action": Words}),
            _AT,
            _LEVEL,
        ],
        _NUMBER,
    ),
    "nonlinearity": TableCommand("Test whether a number's curve is straight.", [_AT], _NUMBER),
    "relativities": TableCommand(
        "Give a saved model's rating table.",
        [_AT._replace(text="the values at which to rate a number"), _DATA._replace(text="for the exposures"), _LEVEL],
    ),
    "actual-expected": TableCommand(
        "Set actual outcomes beside a saved model's.",
        [
            _DATA,
            Flag("--by", "COLUMN", "by its levels, in place of bins of predicted rate"),
            Flag("--bins", "N", "by default 10", {"type": int}),
            _UNKNOWN,
        ],
    ),
    "gini": TableCommand("Measure how well a saved model ranks the rows.", [_DATA, _UNKNOWN]),
    "table": TableCommand(
        "Set saved models side by side.",
        [
            _RATIOS,
            Flag("--pvalues", None, "add a column of p-values for each fit"),
            Flag("--label", "NAME=TEXT", "such as 'lwt=Weight' or 'race / 2=Black'; may be repeated", _REPEATED),
            Flag("--digits", "N", "significant ones; by default 3", {"type": int}),
            Flag("--format", "NAME", "text (default), markdown or latex", {"choices": ["text", "markdown", "latex"]}),
            _LEVEL,
        ],
        ("others", "MODEL", "*", "more of them; each is headed by its file's name"),
    ),
}
