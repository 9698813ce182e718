"""`linkfit fit`, `sample`, `meta` and `paired`."""

from typing import Any

import linkfit as lf
from linkfit.cli.families import build_family
from linkfit.cli.inputs import is_pgn, open_input
from linkfit.cli.output import as_json, as_text
from linkfit.cli.parser import Command, Options, UsageError
from linkfit.data.writing import check_output

_VERBS = {"fit": "fit", "sample": "sample", "meta": "meta_analysis", "paired": "paired"}


def run(command: Command) -> None:
    result, output = estimate(command), command.output
    # Files first, so that a reader who stops early, as `head` does, loses none.
    if "save" in output:
        result.save(output["save"], data="save_data" in output)
    if "report" in output:
        result.report(output["report"], labels="labels" in output)
    print((as_json if "json" in output else as_text)(result, "exponentiate" in output))


def estimate(command: Command) -> Any:
    """Call the command's verb, once its flags and the paths of its outputs are known to be good."""
    options = dict(command.verb)
    if command.name in ("fit", "sample"):
        options["family"] = family = build_family(**command.family)
        if "exponentiate" in command.output and family.curve.name not in family.ratios:
            raise UsageError(f"--exponentiate gives ratios under a log or logit link, not the {family.curve} link.")
    if "prior" in options:
        from linkfit.cli.priors import read_priors

        options["priors"] = read_priors(options.pop("prior"))
    options["data"] = open_input(command)
    if is_pgn(command):
        options |= command.reading
    _check_outputs(command.output)
    return getattr(lf, _VERBS[command.name])(**options)


def _check_outputs(output: Options) -> None:
    kinds = {"save": "model file", "report": "HTML page"}
    targets = [check_output(output[flag], kind=kind) for flag, kind in kinds.items() if flag in output]
    if len(set(targets)) < len(targets):
        raise UsageError(f"--save and --report both name {output['save']!r}. Give each its own file.")
