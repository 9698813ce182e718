"""The syntax of the commands that give a table from saved models."""

from linkfit.cli.flags import EXPONENTIATE, READING, REPEATED, UNKNOWN
from linkfit.cli.lists import Words
from linkfit.cli.usage import Flag, FlagGroup, Positional, Syntax

MODEL = Positional("model", "MODEL", "written by --save")
_AT = Flag("--at", "COLUMN=VALUE", "such as age=60, or age=40,60; may be repeated", **REPEATED)
_BY = Flag("--by", "COLUMN", "a table for each of its levels", action=Words)
_LEVEL = Flag("--level", "P", "of the intervals; by default 0.95", type=float)
_DATA = Flag("--data", "FILE", "the rows; needed unless the model was saved with --save-data")
_NUMBER = Positional("x", "COLUMN", "a column of numbers")
_OUTPUT = FlagGroup(
    "output",
    "output",
    Flag("--json", None, "print a JSON list with an object for each row"),
    Flag("--csv", None, "print CSV, with all the digits"),
)


def _table(description: str, flags: list[Flag], *words: Positional) -> Syntax:
    """A command that takes a saved model, and then any other `words`."""
    reading = [READING] if any(flag.name == "--data" for flag in flags) else []
    return Syntax(description, "tables", [MODEL, *words], [FlagGroup("table", "verb", *flags), *reading, _OUTPUT])


TABLE_COMMANDS = {
    "anova": _table(
        "Test each term of a saved model, or two nested models that were saved with --save-data.",
        [Flag("--type", "N", "for the terms of one model: 2 (default) or 3", type=int)],
        Positional("second", "MODEL", "a second one, in which the first is nested, or the other way round", "?"),
    ),
    "compare": _table(
        "Compare saved fits by AIC and BIC, or posteriors that were saved with --save-data by LOO.",
        [],
        Positional("others", "MODEL", "more of them; each is labelled by its file's name", "*"),
    ),
    "drop1": _table("Test dropping each term of a model that was saved with --save-data.", []),
    "wald": _table(
        "Test terms or coefficients of a saved model together.",
        [],
        Positional("hypothesis", "HYPOTHESIS", "a term's name, or such as 'a = b'; without any, all the terms", "*"),
    ),
    "contrast": _table(
        "Estimate sums of a saved model's coefficients.",
        [EXPONENTIATE, _LEVEL],
        Positional("expression", "SUM", "such as 'race[black] - race[white]'", "+"),
    ),
    "confint": _table(
        "Give the intervals of a saved model's coefficients.",
        [Flag("--method", "NAME", "for a fit: wald (default), or profile if it was saved with --save-data"), _LEVEL],
    ),
    "proportional-odds": _table("Test the slopes of an ordinal model that was saved with --save-data.", []),
    "check": _table("Set the data beside simulations from a model that was saved with --save-data.", []),
    "overdispersion": _table(
        "Test whether a saved model's counts vary more than it allows.",
        [Flag("--test", "NAME", "pearson, for the textbook's p-value")],
    ),
    "aux": _table("Give the parameters of a saved model's family, with their intervals.", [_LEVEL]),
    "varcomp": _table(
        "Give a saved model's group-level spreads, with their intervals.",
        [Flag("--method", "NAME", "profile (default) or wald"), _LEVEL],
    ),
    "r-squared": _table("Give a saved model's R² and, with group-level terms, its intraclass correlation.", []),
    "influence": _table(
        "Give the leverages and Cook's distances of a model that was saved with --save-data.",
        [Flag("--by", "GROUP", "for each level of a grouping factor, in place of each row")],
    ),
    "pool": _table(
        "Combine saved fits to imputed data by Rubin's rules.",
        [EXPONENTIATE, _LEVEL],
        Positional("others", "MODEL", "the fits to the other imputations", "+"),
    ),
    "effects": _table(
        "Give a saved model's average marginal effects.",
        [
            Flag("--variables", "COLUMN", "by default all; age=40,60 gives 60 against 40", **REPEATED),
            _AT,
            _BY,
            Flag("--kind", "NAME", "difference (default) or ratio"),
            Flag("--contrast", None, "give each effect less that at the first level of --by or value of --at"),
            Flag("--groups", "NAME", "for group effects: average (default), conditional or zero"),
            _DATA,
            _LEVEL,
        ],
    ),
    "means": _table(
        "Give a saved model's estimated marginal means.",
        [_BY, _AT, Flag("--type", "NAME", "response (default) or link"), _LEVEL],
        Positional("variables", "COLUMN", "whose levels are wanted", "*"),
    ),
    "pairs": _table(
        "Compare those means, two at a time.",
        [
            _BY,
            _AT,
            Flag("--versus", "LEVEL", "set each other level against this one"),
            Flag("--adjust", "NAME", "tukey (default), holm (default with --versus), bonferroni or none"),
            EXPONENTIATE,
            _LEVEL,
        ],
        Positional("variable", "COLUMN", "whose levels are compared", "+"),
    ),
    "ratios": _table(
        "Give a saved model's odds or rate ratios along a number.",
        [
            Flag("--reference", "VALUE", "by default the round value nearest to the mean"),
            Flag("--values", "VALUE", "by default round ones across the data", action=Words),
            _AT,
            _LEVEL,
        ],
        _NUMBER,
    ),
    "nonlinearity": _table("Test whether a number's curve is straight.", [_AT], _NUMBER),
    "relativities": _table(
        "Give a saved model's rating table.",
        [
            Flag("--at", "COLUMN=VALUE", "the values at which to rate a number", **REPEATED),
            Flag("--data", "FILE", "for the exposures"),
            _LEVEL,
        ],
    ),
    "actual-expected": _table(
        "Set actual outcomes beside a saved model's.",
        [
            _DATA,
            Flag("--by", "COLUMN", "by its levels, in place of bins of predicted rate"),
            Flag("--bins", "N", "by default 10", type=int),
            UNKNOWN,
        ],
    ),
    "gini": _table("Measure how well a saved model ranks the rows.", [_DATA, UNKNOWN]),
    "table": _table(
        "Set saved models side by side.",
        [
            EXPONENTIATE,
            Flag("--pvalues", None, "add a column of p-values for each fit"),
            Flag("--label", "NAME=TEXT", "such as 'lwt=Weight' or 'race / 2=Black'; may be repeated", **REPEATED),
            Flag("--digits", "N", "significant ones; by default 3", type=int),
            Flag("--format", "NAME", "text (default), markdown or latex", choices=["text", "markdown", "latex"]),
            _LEVEL,
        ],
        Positional("others", "MODEL", "more of them; each is headed by its file's name", "*"),
    ),
}
