"""The flags of each command. One that is not given is absent, so that the defaults are Python's own."""

import argparse
from collections.abc import Callable

from linkfit.cli.lists import Marks, NamedNumber, NamedNumbers, TermList, Words
from linkfit.cli.table_flags import TableCommand
from linkfit.cli.usage import FlagParser

_FILE = "CSV, Excel, Parquet, Stata, SPSS or Arrow; - is standard input"


def _fit(parser: FlagParser) -> None:
    """Fit a regression by maximum likelihood."""
    flag = _regression(parser)
    flag("--method", "NAME", "ml, firth, poisson or reml (default: reml for a Gaussian model with groups, else ml)")
    _quadrature(flag)
    flag("--stream", None, "read the file in blocks; by default, if it is large", action=argparse.BooleanOptionalAction)
    flag("--device", "NAME", "cpu (default), or cuda for an NVIDIA GPU")
    flag("--by", "COLUMN", "fit the model to each of its levels")
    _sandwich(flag)
    flag("--sampling-weights", "COLUMN", "a survey's weights; the errors then come from its design")
    flag("--strata", "COLUMN", "a survey's strata, within which --cluster gives the sampling units")
    _penalty(parser)
    _family(parser)
    _reading_and_results(parser)
    _plot(parser.flags("figures", "output"), "a plot, such as residuals or coefficients")


def _sample(parser: FlagParser) -> None:
    """Draw from the posterior of a regression."""
    _regression(parser)
    _family(parser)
    _sampling(parser)
    _reading_and_results(parser)
    _plot(parser.flags("figures", "output"), "a plot, such as trace or predictive")


def _meta(parser: FlagParser) -> None:
    """Combine studies, one to a row."""
    _positionals(parser, "FILE", data=_FILE)
    flag = parser.flags("model", "verb")
    flag("--control", "COLUMN", "the control arm's events and total, events and time, or mean, sd and n", action=Words)
    flag("--treated", "COLUMN", "the same for the treated arm, or for the only one", action=Words)
    flag("--measure", "NAME", "OR (default), RR, RD, IRR, MD, SMD, proportion or rate")
    flag("--estimate", "COLUMN", "ready-made effects, in place of the arms")
    flag("--se", "COLUMN", "their standard errors")
    flag("--variance", "COLUMN", "or their variances")
    flag("--study", "COLUMN", "the studies' names")
    flag("--model", "NAME", "exact (or bivariate), or normal")
    flag("--moderators", "TERMS", "what the effect varies with, such as 'year + dose'")
    flag("--subgroup", "COLUMN", "analyse each of its levels alone too")
    flag("--cluster", "COLUMN", "the effects are nested in its levels")
    flag("--method", "NAME", "bayes (default), reml, ml, dl, pm, common, mh or peto")
    flag("--test", "NAME", "knha (the default where it is defined) or z")
    _quadrature(flag)
    _threads(flag)
    _sampling(parser)
    _reading_and_results(parser)
    tables = "pooled, heterogeneity, studies, subgroups, subgroup-test, leave-one-out, egger or trim-and-fill"
    _review_output(parser, tables, "forest, funnel, bubble, shrinkage, levels or leave-one-out")


def _network(parser: FlagParser) -> None:
    """Compare many treatments across trials, one arm to a row."""
    _positionals(parser, "FILE", data=_FILE)
    flag = parser.flags("model", "verb")
    flag("--study", "COLUMN", "each arm's study", required=True)
    flag("--treatment", "COLUMN", "each arm's treatment", required=True)
    flag("--arm", "COLUMN", "its events and total, or its mean, sd and n", action=Words, required=True)
    flag("--reference", "TREATMENT", "that the others are set against; by default the one in most studies")
    flag("--measure", "NAME", "OR or MD by default; or RR, RD or IRR")
    flag("--method", "NAME", "bayes (default), reml or common")
    _threads(flag)
    _sampling(parser)
    _reading_and_results(parser)
    flag = _review_output(parser, "league, ranking, heterogeneity or inconsistency", "network or forest")
    flag("--better", "WAY", "for the ranking: lower (default) or higher", choices=["lower", "higher"])


def _accuracy(parser: FlagParser) -> None:
    """Combine studies of a diagnostic test, one to a row."""
    _positionals(parser, "FILE", data=_FILE)
    flag = parser.flags("model", "verb")
    cells = {"tp": "true positives", "fp": "false positives", "fn": "false negatives", "tn": "true negatives"}
    for cell, text in cells.items():
        flag(f"--{cell}", "COLUMN", f"the {text}; by default {cell}")
    flag("--study", "COLUMN", "the studies' names")
    flag("--method", "NAME", "bayes (default) or ml")
    _quadrature(flag)
    _threads(flag)
    _sampling(parser)
    _reading_and_results(parser)
    _review_output(parser, "accuracy or studies", "sroc or forest")


def _review_output(parser: FlagParser, tables: str, plots: str) -> Callable[..., None]:
    flag = parser.flags("tables and figures", "output")
    flag("--tables", "NAME", f"also print these: {tables}", action=Words)
    _plot(flag, plots)
    return flag


def _plot(flag: Callable[..., None], kinds: str) -> None:
    flag("--plot", "KIND=FILE", f"write a .png, .svg or .pdf of {kinds}; may be repeated", action="extend", nargs="+")


def _paired(parser: FlagParser) -> None:
    """Rate players or teams from their games."""
    _positionals(parser, "FILE", data=f"PGN, {_FILE}")
    flag = parser.flags("model", "verb")
    flag("--first", "COLUMN", "the home side, or the player who moves first")
    flag("--second", "COLUMN", "the other")
    flag("--result", "COLUMN", "for the first: 1, 0.5, 0; 1-0, 1/2-1/2, 0-1; win, draw, loss; or the winner's name")
    flag("--counts", "COLUMN", "in place of --result: the first's wins, losses and perhaps draws", action=Words)
    flag("--advantage", "COLUMN", "is 0 on neutral ground; or true (default), or false", type=_switch_or_column)
    flag("--no-advantage", None, "the same as --advantage false", action="store_false", option="advantage")
    flag("--covariates", "TERMS", "added to the first's side, such as 'rest + travel'")
    flag("--ties", "NAME", "davidson (default) models draws; half counts each as half a win and half a loss")
    flag("--connected", "NAME", "if some players never meet the rest: error (default) or largest")
    flag("--time", "COLUMN", "numbers or dates, over which the abilities drift")
    flag("--spreads", "NAME=SD", "hold these, as in ability=0.8 drift=0.1", action=NamedNumbers)
    flag("--by", "COLUMN", "also give a leaderboard for each of its levels")
    flag("--method", "NAME", "ml (default), poisson or bayes")
    _weights(flag)
    _sandwich(flag)
    _ratings(parser, flag, "ranking, history or leaderboards")


def _rankings(parser: FlagParser) -> None:
    """Rate players from races or ballots, one entrant to a row."""
    _positionals(parser, "FILE", data=_FILE)
    flag = parser.flags("model", "verb")
    flag("--contest", "COLUMN", "the race or the ballot; by default contest")
    flag("--player", "COLUMN", "the entrant; by default player")
    flag("--rank", "COLUMN", "1 is best, and an empty cell is behind all the others; by default rank")
    flag("--method", "NAME", "ml (default) or bayes")
    _ratings(parser, flag, "ranking")


def _ratings(parser: FlagParser, flag: Callable[..., None], plots: str) -> None:
    flag("--reference", "PLAYER", "whose ability is 0; by default the abilities sum to 0")
    flag("--hierarchical", None, "draw the abilities from a normal distribution")
    _threads(flag)
    _sampling(parser)
    _reading_and_results(parser)
    flag = parser.flags("leaderboards and figures", "output")
    flag("--scale", "NAME", "logit (default) or elo", choices=["logit", "elo"])
    flag("--anchor", "PLAYER=RATING", "move every rating so that this player has that one", action=NamedNumber)
    _plot(flag, plots)


def _predict(parser: FlagParser) -> None:
    """Predict each row of a file from a saved model."""
    _positionals(parser, "MODEL FILE", model="written by --save", data=_FILE)
    flag = parser.flags("predictions", "verb")
    flag("--type", "NAME", "response (default) or link")
    flag("--interval", "NAME", "confidence or prediction")
    flag("--level", "P", "of the interval; by default 0.95", type=float)
    flag("--groups", "NAME", "for group effects: conditional (default), zero or average")
    flag("--unknown", "NAME", "for a level that the fit never saw: error (default), missing or reference")
    _threads(flag)
    _reading(parser)
    flag = parser.flags("output", "output")
    flag("--keep", "COLUMN", "copy these columns to the output, as they were written", action=Words)
    flag("--output", "FILE", ".csv or .parquet; by default CSV is printed")


def _summary(parser: FlagParser) -> None:
    """Print a saved model's summary, and write its report or plots."""
    _positionals(parser, "MODEL", model="written by --save")
    _plot(_results(parser), "any of the model's plots")


def describe_table(parser: FlagParser, command: TableCommand) -> None:
    """Add the flags of a command that prints a saved model's table."""
    _positionals(parser, "MODEL", model="written by --save")
    if command.positional:
        option, metavar, count, text = command.positional
        parser.usage = f"%(prog)s MODEL {f'[{metavar}...]' if count == '*' else metavar} [flags]"
        parser.add_argument(f"verb.{option}", metavar=metavar, nargs=count, help=text)
    flag = parser.flags("table", "verb")
    for each in command.flags:
        flag(each.flag, each.metavar, each.text, **each.settings)
    if "--data" in parser.known_flags:
        _reading(parser)
    flag = parser.flags("output", "output")
    flag("--json", None, "print a JSON list with an object for each row")
    flag("--csv", None, "print CSV, with all the digits")


def _example(parser: FlagParser) -> None:
    """Run an analysis of bundled data."""
    parser.usage = "%(prog)s [NAME] [flags]"
    parser.add_argument("verb.name", metavar="NAME", nargs="?", default=None, help="without one, the names are listed")
    flag = parser.flags("output", "output")
    flag("--report", "FILE", "write an HTML report of the example's last model")
    _plot(flag, "one of that model's plots")
    flag("--csv", None, "print the example's data instead")


def _compile(parser: FlagParser) -> None:
    """Compile the inner loops now, so that no fit waits for that."""


COMMANDS = {
    each.__name__[1:]: each
    for each in (_fit, _sample, _meta, _network, _accuracy, _paired, _rankings, _predict, _summary, _example, _compile)
}


def _positionals(parser: FlagParser, usage: str, **helps: str) -> None:
    parser.usage = f"%(prog)s {usage} [flags]"
    for metavar, (name, text) in zip(usage.split(), helps.items(), strict=True):
        parser.add_argument(f"verb.{name}", metavar=metavar, help=text)


def _regression(parser: FlagParser) -> Callable[..., None]:
    _positionals(parser, "FORMULA FILE", formula="in quotes, such as 'y ~ x + (1 | school)'", data=_FILE)
    flag = parser.flags("model", "verb")
    flag("--exposure", "COLUMN", "its logarithm is added to the offset")
    flag("--subset", "CONDITION", "fit only the rows that meet it, such as 'age >= 18'")
    _weights(flag)
    _threads(flag)
    return flag


def _weights(flag: Callable[..., None]) -> None:
    flag("--weights", "COLUMN", "prior weights")
    flag("--frequencies", "COLUMN", "how many times each row occurred")


def _sandwich(flag: Callable[..., None]) -> None:
    flag("--cov", "NAME", "model (default), HC0, HC1 or HC3")
    flag("--cluster", "COLUMN", "cluster the standard errors; give it twice for two ways", action="append")


def _quadrature(flag: Callable[..., None]) -> None:
    flag("--quadrature", "N", "Gauss-Hermite points for a group effect; 1 is Laplace", type=int)


def _threads(flag: Callable[..., None]) -> None:
    flag("--threads", "N", "by default every core", type=int)


def _family(parser: FlagParser) -> None:
    flag = parser.flags("family", "family")
    flag(
        "--family",
        "NAME",
        "gaussian (default), student_t, gamma, inverse_gaussian, tweedie, compound_poisson, poisson, quasipoisson, "
        "negbin, negbin1, binomial, quasibinomial, betabinomial, beta, ordinal or multinomial; or truncated, "
        "zero_inflated or hurdle around one, as in truncated_negbin, zero_inflated_poisson or hurdle_gamma",
    )
    flag(
        "--link",
        "NAME",
        "identity, log, inverse, inverse_squared, sqrt, logit, probit, cloglog, loglog, cauchit or robit",
    )
    flag("--dispersion", "TERMS", "the model for the logarithm of the family's spread, such as 'age + (1 | site)'")
    flag("--kind", "NAME", "ordinal: cumulative (default), sequential or adjacent")
    flag("--order", "LABEL", "ordinal: the categories, lowest first", action=Words)
    flag("--nonparallel", "TERM", "ordinal: terms with a slope for each cutpoint; alone, all of them", action=TermList)
    flag("--reference", "LABEL", "multinomial: the category that the others are compared with")
    flag("--covariance", "NAME", "multinomial probit: independent (default) or free")
    flag("--max-categories", "N", "ordinal, multinomial: raise the limit", type=int)
    flag("--theta", "X", "negbin: fix theta", type=float)
    flag("--power", "X", "of the variance; by default 1.5 for tweedie, and estimated for compound_poisson", type=float)
    flag("--df", "X", "student_t, robit: fix the degrees of freedom", type=float)
    flag("--zero", "TERMS", "zero_inflated, hurdle: the model for a zero, such as 'age + sex'")
    flag("--zero-link", "NAME", "its link: logit (default), probit, cloglog, loglog or cauchit")


def _penalty(parser: FlagParser) -> None:
    flag = parser.flags("penalty", "penalty")
    flag("--penalty", "NAME", "lasso, ridge or elastic_net", option="name", choices=["lasso", "ridge", "elastic_net"])
    flag(
        "--strength", "X", "one, or several to choose from; by default a path is cross-validated", type=float, nargs="+"
    )
    flag("--l1-ratio", "P", "the lasso's share of the penalty; by default 0.5 for elastic_net", type=float)
    flag(
        "--standardize",
        None,
        "scale the penalty to each column's spread (default)",
        action=argparse.BooleanOptionalAction,
    )
    flag("--free", "TERM", "terms that are not penalized", action=Words)
    flag("--folds", "N", "by default 10; or the column that gives each row's fold", type=_count_or_column)
    flag("--seed", "N", "of the division into folds", type=int)
    parser.flags("penalty's output", "output")("--path", None, "print the path of strengths too")


def _sampling(parser: FlagParser) -> None:
    flag = parser.flags("sampling", "verb")
    flag("--prior", "NAME=PRIOR", "such as 'coef=Normal(0, 2.5)'; may be repeated", action="extend", nargs="+")
    flag("--priors", "flat", "uniform priors, in place of weakly informative ones", choices=["flat"])
    flag("--chains", "N", "by default 4", type=int)
    flag("--draws", "N", "kept from each chain; by default 1000", type=int)
    flag("--warmup", "N", "steps of each chain that tune the sampler", type=int)
    flag("--sampler", "NAME", "nuts (default) or metropolis")
    flag("--target-accept", "P", "the acceptance rate that NUTS aims for", type=float)
    flag("--prior-only", None, "draw from the prior alone")
    flag("--seed", "N", "makes the draws repeatable", type=int)


def _reading(parser: FlagParser) -> None:
    flag = parser.flags("reading", "reading")
    flag("--sheet", "NAME", "a workbook's sheet, or its position from 0")
    flag("--encoding", "NAME", "of text that is not UTF-8, such as cp1252")
    flag("--na", "MARK", "the marks of a missing value; alone, NA in text is a level", action=Marks)
    flag("--delimiter", "CHARACTER", "between cells; or tab")
    flag("--decimal", "CHARACTER", "a point or a comma")


def _results(parser: FlagParser) -> Callable[..., None]:
    flag = parser.flags("output", "output")
    flag("--exponentiate", None, "give odds or rate ratios")
    flag("--json", None, "print one JSON object in place of the summary")
    flag("--report", "FILE", "write an HTML report")
    flag("--labels", None, "name the rows and the groups in that report")
    return flag


def _reading_and_results(parser: FlagParser) -> None:
    _reading(parser)
    flag = _results(parser)
    flag("--save", "FILE", "write the model, for linkfit predict and lf.load")
    flag("--save-data", None, "put the rows in that file too")


def _count_or_column(word: str) -> int | str:
    return int(word) if word.isdecimal() else word


def _switch_or_column(word: str) -> bool | str:
    return {"true": True, "false": False}.get(word.lower(), word)
