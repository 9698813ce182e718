"""`linkfit fit`, `sample` and `summary`, and the call of any command's verb."""

from typing import Any

import linkfit as lf
from linkfit.cli.each import each_as_json, each_as_text
from linkfit.cli.families import build_family
from linkfit.cli.figures import check_figures, write_figures
from linkfit.cli.inputs import open_input
from linkfit.cli.output import as_json, as_text, path_as_text
from linkfit.cli.parser import Command
from linkfit.cli.usage import Options, UsageError
from linkfit.data.writing import check_output

_VERBS = {
    "fit": "fit",
    "sample": "sample",
    "meta": "meta_analysis",
    "network": "network_meta",
    "accuracy": "diagnostic_meta",
    "paired": "paired",
    "rankings": "rankings",
}
_L1_RATIOS = {"lasso": 1.0, "ridge": 0.0, "elastic_net": 0.5}


def run(command: Command) -> None:
    result, output = estimate(command), command.output
    write_files(result, output)
    text, json = (each_as_text, each_as_json) if isinstance(result, lf.Fits) else (as_text, as_json)
    print((json if "json" in output else text)(result, "exponentiate" in output))
    if "path" in output and "json" not in output:
        print(f"\n{path_as_text(result)}")


def write_files(result: lf.Fit | lf.Posterior | lf.Fits, output: Options) -> None:
    """Call this before printing, so that a reader who stops early, as `head` does, loses no file."""
    if "save" in output:
        result.save(output["save"], data="save_data" in output)
    if "report" in output:
        result.report(output["report"], labels="labels" in output)
    if not isinstance(result, lf.Fits):
        write_figures(result, output)


def estimate(command: Command) -> Any:
    """Call the command's verb, once its flags and the paths of its outputs are known to be good."""
    options = dict(command.verb)
    if command.name == "summary":
        _check_outputs(command.output)
        if isinstance(result := lf.load(options["model"]), lf.Fits) and "plot" in command.output:
            raise UsageError(f"--plot is for one model, and this file holds one for each {result.by!r}. Use --report.")
        return result
    if command.name in ("fit", "sample"):
        options["family"] = family = build_family(**command.family)
        if "exponentiate" in command.output and family.curve.name not in family.ratios:
            raise UsageError(f"--exponentiate gives ratios under a log or logit link, not the {family.curve} link.")
    if "prior" in options:
        from linkfit.cli.priors import read_priors

        options["priors"] = read_priors(options.pop("prior"))
    if command.penalty:
        options["penalty"] = _penalty(**command.penalty)
    options["data"] = open_input(command)
    _check_outputs(command.output)
    verb = "fit_each" if command.name == "fit" and "by" in options else _VERBS[command.name]
    return getattr(lf, verb)(**options)


def _penalty(name: str, strength: list[float] | None = None, **options: Any) -> Any:
    if name != "elastic_net" and options.get("l1_ratio", _L1_RATIOS[name]) != _L1_RATIOS[name]:
        raise UsageError(f"--penalty {name} has an --l1-ratio of {_L1_RATIOS[name]:g}. Give --penalty elastic_net.")
    given = strength[0] if strength and len(strength) == 1 else strength
    options.setdefault("l1_ratio", _L1_RATIOS[name])
    return lf.ElasticNet(given, **options)


def _check_outputs(output: Options) -> None:
    kinds = {"save": "model file", "report": "HTML page"}
    targets = [check_output(output[flag], kind=kind) for flag, kind in kinds.items() if flag in output]
    if len(set(targets)) < len(targets):
        raise UsageError(f"--save and --report both name {output['save']!r}. Give each its own file.")
    check_figures(output, targets)
