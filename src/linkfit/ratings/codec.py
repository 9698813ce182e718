"""What the file of a paired comparison, or of rankings, holds beyond its model."""

from collections.abc import Sequence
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
from linkfit.ratings.rated import Rated, Setup
from linkfit.ratings.results import Paired
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.frames import restore_frame, store_frame, store_table
from linkfit.storage.results import Codec, required
from linkfit.storage.schema import ContestsRecord, LeaderboardRecord, Manifest, PairingRecord, RowsRecord


class PairedCodec(Codec[Paired]):
    """Adds the user's columns and options, from which new games are read."""

    prefix = "paired_"
    families = (Game, HalfPoints)

    def store(self, result: Paired, arrays: Writer) -> dict[str, Any]:
        _store_records(result, arrays)
        boards = [
            LeaderboardRecord(category=name, table=store_table(table), elo_unit=unit)
            for name, (table, unit) in result.categories.items()
        ]
        return {"pairing": PairingRecord(**result.setup._asdict(), leaderboards=boards)}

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
        require(pairing.hierarchical or found.estimated[: len(players)].all(), "an ability is missing")
        _check_reference(pairing, players, has_variances=manifest.fit is not None and not pairing.time)
        boards = {each.category: _leaderboard(each) for each in required(manifest.pairing, "pairing").leaderboards}
        return {"setup": pairing, "records": _records(arrays, len(players)), "categories": boards}

    def restore_problem(self, record: RowsRecord, arrays: Reader, result: Paired) -> Problem:
        pairing, problem = result.setup, super().restore_problem(record, arrays, result)
        return problem if pairing.hierarchical else League.of(problem, graph_of(problem), pairing.reference)


class RankingsCodec(Codec[Ranked]):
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
        _check_reference(setup, players, has_variances=manifest.fit is not None)
        return {"setup": setup, "records": _records(arrays, len(players))}

    def estimator(self, manifest: Manifest, estimate: Estimate) -> Estimator:
        return Estimator(PooledChoices()) if estimate.groups else super().estimator(manifest, estimate)

    def store_rows(self, result: Ranked, arrays: Writer) -> dict[str, Any]:
        """The user's own rows, which are far fewer than the choices that they make."""
        frame = result.require_entrants("save(data=True)").table.frame()
        return {"rows": store_frame(frame[result.setup.columns], arrays)}

    def restore_problem(self, record: RowsRecord, arrays: Reader, result: Ranked) -> Problem:
        setup, model = result.setup, result.model
        entrants = result.entrants = Entrants.read(open_data(restore_frame(record, arrays)), setup)
        problem = Problem.read(model.spec, Whole(entrants.choices()))
        is_same = entrants.count == result.nobs and list(players_of(problem.model)) == list(players_of(model))
        require(is_same, "its contests are not those that were fitted")
        problem = replace(problem, model=model)
        return problem if setup.hierarchical else League.of(problem, graph_of_choices(problem), setup.reference)


def _check_reference(setup: Setup, players: Sequence[Label], has_variances: bool) -> None:
    """`has_variances` is whether this kind of result keeps those of hierarchical abilities against a reference."""
    require(setup.reference is None or setup.reference in players, "its reference is not a player")
    count = len(players) if has_variances and setup.hierarchical and setup.reference is not None else 0
    require(len(setup.variances) == count, "its variances are not those of its players")


def _store_records(result: Rated, arrays: Writer) -> None:
    arrays.put("players/records", result.records.to_numpy(float, na_value=np.nan).T)


def _records(arrays: Reader, players: int) -> Array | None:
    return arrays.array("players/records", [2, players]) if arrays.has("players/records") else None


def _pairing(manifest: Manifest) -> Pairing:
    return Pairing(**required(manifest.pairing, "pairing").model_dump(exclude={"leaderboards"}))


def _leaderboard(record: LeaderboardRecord) -> Leaderboard:
    table = pd.DataFrame(record.table.values, pd.Index(record.table.index, name="player"), record.table.columns)
    counts = [name for name in table.columns if name.startswith(("rank", "games"))]
    return Leaderboard(table.astype(dict.fromkeys(counts, "Int64")), record.elo_unit)
