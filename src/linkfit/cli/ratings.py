"""`linkfit paired` and `rankings`: the summary with its leaderboards, on the scale that was asked for."""

from typing import Any

from linkfit.cli.fitting import estimate, write_files
from linkfit.cli.output import as_json, as_text, flattened
from linkfit.cli.parser import Command
from linkfit.model.parameter_table import spelled
from linkfit.ratings.rated import Rated
from linkfit.ratings.results import Paired


def run(command: Command) -> None:
    result, output = estimate(command), command.output
    scale, anchor, exponentiate = output.get("scale", "logit"), output.get("anchor"), "exponentiate" in output
    if "json" in output:
        text = as_json(result, exponentiate, _tables(result, scale, anchor))
    else:
        text = as_text(result, exponentiate, scale=scale, anchor=anchor)
    write_files(result, output)
    print(text)


def _tables(result: Rated, scale: str, anchor: Any) -> dict[str, Any]:
    tables = {"ranking": result.ranking(scale, anchor=anchor)}
    if isinstance(result, Paired) and result.categories:
        tables["leaderboards"] = result.leaderboards(scale, anchor=anchor)
    records = {name: flattened(table) for name, table in tables.items()}
    if isinstance(result, Paired) and result.setup.time:
        records["history"] = result.history
    return {"scale": scale} | {
        name: table.assign(player=table["player"].map(spelled)).to_dict("records") for name, table in records.items()
    }
