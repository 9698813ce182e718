"""`linkfit fit --by`: the table of every level's coefficients, as text or JSON."""

from linkfit.cli.output import json_text
from linkfit.fitted import Fits
from linkfit.model.parameter_table import spelled
from linkfit.present.summary import Section, Summary, number_table, pvalue


def each_as_text(fits: Fits, exponentiate: bool) -> str:
    table = fits.tidy(exponentiate)
    shown = number_table(table[["estimate", "se", "lower", "upper"]])
    shown[["p", "q"]] = table[["pvalue", "qvalue"]].map(pvalue)
    names = [(level, spelled(term)) for level, term in table.index]
    title = f"{'Exponentiated coefficients' if exponentiate else 'Coefficients'} in each {fits.by}"
    return Summary([*fits.summary().sections, Section(title, shown.set_axis(names))])


def each_as_json(fits: Fits, exponentiate: bool) -> str:
    table = fits.tidy(exponentiate)
    rows = zip(table.index, table.to_dict("records"), strict=True)
    levels = zip(fits.nobs.items(), fits.aux.to_dict("index").values(), strict=True)
    fields = {
        "formula": fits.formula,
        "family": fits.family.name,
        "link": str(fits.family.curve),
        "by": fits.by,
        "exponentiated": exponentiate,
        "coefficients": [{"level": level, "term": spelled(term), **row} for (level, term), row in rows],
        "levels": [{"level": level, "nobs": nobs, "aux": aux} for (level, nobs), aux in levels],
        "failed": [{"level": level, "message": message} for level, message in fits.failed.items()],
        "warnings": [{"level": level, "message": message} for level, message in fits.warnings.items()],
    }
    return json_text(fields)
