"""What the file of a paired comparison holds beyond its model."""

from typing import Any

from linkfit.inference.estimate import Findings
from linkfit.model.problem import Problem
from linkfit.ratings.games import Game
from linkfit.ratings.league import League
from linkfit.ratings.pairing import Pairing, graph_of, players_of
from linkfit.ratings.results import Paired
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import Manifest, PairingRecord


class PairedCodec(Codec):
    """Adds the user's columns and options, from which new games are read."""

    prefix = "paired_"
    families = (Game,)

    def store(self, result: Paired, arrays: Writer) -> dict[str, Any]:
        return {
            "pairing": PairingRecord(**{name: getattr(result.pairing, name) for name in PairingRecord.model_fields})
        }

    def restore(self, manifest: Manifest, found: Findings, arrays: Reader) -> dict[str, Any]:
        pairing, model = Pairing(**required(manifest.pairing, "pairing").model_dump()), found.model
        require(
            pairing.formula() == model.spec.formula.source and model.family.name == "game",
            "its formula is not that of its games",
        )
        players = players_of(model)
        require(pairing.reference is None or pairing.reference in players, "its reference is not a player")
        require(pairing.hierarchical or found.estimated[: len(players)].all(), "an ability is missing")
        has_variances = manifest.fit is not None and pairing.hierarchical and pairing.reference is not None
        require(len(pairing.variances) == len(players) * has_variances, "its variances are not those of its players")
        return {"pairing": pairing}

    def rejoin(self, result: Paired, problem: Problem) -> Problem:
        pairing = result.pairing
        return problem if pairing.hierarchical else League.of(problem, graph_of(problem), pairing.reference)
