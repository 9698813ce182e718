"""What the file of a paired comparison, or of rankings, holds beyond its model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.labels import Label
from linkfit.data.partitions import Whole
from linkfit.data.sources import open_data
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array
from linkfit.ratings.columns import with_abilities
from linkfit.ratings.contests import Contests, Entrants
from linkfit.ratings.games import Game, HalfPoints
from linkfit.ratings.leaderboard import Leaderboard
from linkfit.ratings.league import League
from linkfit.ratings.linking import graph_of, graph_of_choices
from linkfit.ratings.pairing import Pairing, group_of_players, players_of
from linkfit.ratings.pooled_choices import PooledChoices
from linkfit.ratings.rankings import Ranked
from linkfit.ratings.rated import Rated
from linkfit.ratings.results import Paired
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.frames import restore_frame, store_frame
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import ContestsRecord, LeaderboardRecord, Manifest, PairingRecord, RowsRecord, TableRecord


class PairedCodec(Codec):
    """Adds the user's columns and options, from which new games are read."""

    prefix = "paired_"
    families = (Game, HalfPoints)

    def store(self, result: Paired, arrays: Writer) -> dict[str, Any]:
        _store_records(result, arrays)
        fields = {name: getattr(result.pairing, name) for name in Pairing._fields}
        boards = [_store_leaderboard(name, board) for name, board in result.categories.items()]
        return {"pairing": PairingRecord(**fields, leaderboards=boards)}

    def specification(self, manifest: Manifest) -> Specification:
        return with_abilities(super().specification(manifest), _pairing(manifest))

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        pairing, model = _pairing(manifest), found.model
        require(
            pairing.formula() == model.spec.formula.source and isinstance(model.family, Game),
            "its formula is not that of its games",
        )
        players = pairing.players or players_of(model)
        if pairing.time is not None:
            series = getattr(model.groupings[group_of_players(model)], "series", ())
            require(sorted(map(str, players)) == sorted(set(series)), "its players are not those of its histories")
        require(pairing.reference is None or pairing.reference in players, "its reference is not a player")
        require(pairing.hierarchical or found.estimated[: len(players)].all(), "an ability is missing")
        has_variances = (
            manifest.fit is not None and pairing.hierarchical and pairing.reference is not None and not pairing.time
        )
        require(len(pairing.variances) == len(players) * has_variances, "its variances are not those of its players")
        boards = {each.category: _leaderboard(each) for each in required(manifest.pairing, "pairing").leaderboards}
        return {"setup": pairing, "records": _records(arrays, len(players)), "categories": boards}

    def rejoin(self, result: Paired, problem: Problem) -> Problem:
        pairing = result.pairing
        return problem if pairing.hierarchical else League.of(problem, graph_of(problem), pairing.reference)


class RankingsCodec(Codec):
    """Adds the user's columns, from which new contests are read."""

    prefix = "rankings_"

    def store(self, result: Ranked, arrays: Writer) -> dict[str, Any]:
        _store_records(result, arrays)
        return {"contests": ContestsRecord(**result.setup._asdict())}

    def restore(self, manifest: Manifest, found: BaseEstimate, arrays: Reader) -> dict[str, Any]:
        setup, model = Contests(**required(manifest.contests, "contests").model_dump()), found.model
        require(
            setup.specification().formula.source == model.spec.formula.source, "its formula is not that of rankings"
        )
        players = players_of(model)
        require(setup.reference is None or setup.reference in players, "its reference is not a player")
        has_variances = manifest.fit is not None and setup.hierarchical and setup.reference is not None
        require(len(setup.variances) == len(players) * has_variances, "its variances are not those of its players")
        return {"setup": setup, "records": _records(arrays, len(players))}

    def estimator(self, manifest: Manifest, estimate: Estimate) -> Estimator:
        return Estimator(PooledChoices()) if estimate.groups else super().estimator(manifest, estimate)

    def store_table(self, result: Ranked, arrays: Writer) -> RowsRecord:
        """The user's own rows, which are far fewer than the choices that they make."""
        return store_frame(result.require_entrants("save(data=True)").table.frame()[result.setup.columns], arrays)

    def restore_problem(self, record: RowsRecord, arrays: Reader, result: Ranked) -> Problem:
        setup, model = result.setup, result.model
        entrants = result.entrants = Entrants.read(open_data(restore_frame(record, arrays)), setup)
        problem = Problem.read(model.spec, Whole(entrants.choices()))
        is_same = entrants.count == result.nobs and list(players_of(problem.model)) == list(players_of(model))
        require(is_same, "its contests are not those that were fitted")
        problem = replace(problem, model=model)
        return problem if setup.hierarchical else League.of(problem, graph_of_choices(problem), setup.reference)


def _store_records(result: Rated, arrays: Writer) -> None:
    arrays.put("players/records", result.records.to_numpy(float, na_value=np.nan).T)


def _records(arrays: Reader, players: int) -> Array | None:
    return arrays.array("players/records", [2, players]) if arrays.has("players/records") else None


def _pairing(manifest: Manifest) -> Pairing:
    return Pairing(**required(manifest.pairing, "pairing").model_dump(exclude={"leaderboards"}))


def _store_leaderboard(category: Label, board: Leaderboard) -> LeaderboardRecord:
    values = board.table.to_numpy(float, na_value=np.nan).tolist()
    table = TableRecord(index=board.table.index.tolist(), columns=board.table.columns.tolist(), values=values)
    return LeaderboardRecord(category=category, table=table, elo_unit=board.elo_unit)


def _leaderboard(record: LeaderboardRecord) -> Leaderboard:
    table = pd.DataFrame(record.table.values, pd.Index(record.table.index, name="player"), record.table.columns)
    counts = [name for name in table.columns if name.startswith(("rank", "games"))]
    return Leaderboard(table.astype(dict.fromkeys(counts, "Int64")), record.elo_unit)
