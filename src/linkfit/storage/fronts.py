"""What the results of a meta-analysis and of paired comparisons hold beyond their model."""

from collections.abc import Mapping

import numpy as np

from linkfit.inference.estimate import Findings, Sampled
from linkfit.meta.results import Meta, MetaPosterior
from linkfit.meta.studies import Studies
from linkfit.model.model import Model
from linkfit.numerics.types import Array
from linkfit.ratings.pairing import Pairing, players_of
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.schema import PairingRecord, StudiesRecord


def store_studies(result: Meta, arrays: Writer) -> StudiesRecord:
    studies, derived = result._studies, result._derived if isinstance(result, MetaPosterior) else {}
    if derived:
        arrays.put("draws/studies", np.array(list(derived.values())))
    return StudiesRecord(
        bivariate=studies.bivariate,
        from_counts=studies.from_counts,
        corrected=studies.corrected,
        typical_variance=studies.typical_variance,
        moderators=list(studies.moderators),
        derived=list(derived),
    )


def restore_studies(record: StudiesRecord, model: Model) -> Studies:
    effects = ("level", "effect") if record.bivariate else ("effect",)
    own = {*effects, *(f"mean_{effect}" for effect in effects)}
    require(
        [(grouping.name, grouping.effects) for grouping in model.groupings] == [("study", effects)]
        and set(model.spec.formula.predictor_columns) == own.union(record.moderators),
        "its formula is not that of its meta-analysis",
    )
    moderators = tuple(record.moderators)
    return Studies(record.bivariate, record.from_counts, record.corrected, record.typical_variance, moderators)


def restore_study_draws(record: StudiesRecord, sampled: Sampled, arrays: Reader) -> Mapping[str, Array]:
    require("new_effect" in record.derived, "it has no draws of a new study's effect")
    values = arrays.array("draws/studies", [len(record.derived), len(sampled.values.parameters)])
    return dict(zip(record.derived, values, strict=True))


def store_pairing(pairing: Pairing) -> PairingRecord:
    return PairingRecord(**{name: getattr(pairing, name) for name in PairingRecord.model_fields})


def restore_pairing(record: PairingRecord, found: Findings, is_fit: bool) -> Pairing:
    pairing, model = Pairing(**record.model_dump()), found.model
    require(
        pairing.formula() == model.spec.formula.source and model.family.name == "game",
        "its formula is not that of its games",
    )
    players = players_of(model)
    require(pairing.reference is None or pairing.reference in players, "its reference is not a player")
    require(pairing.hierarchical or found.estimated[: len(players)].all(), "an ability is missing")
    has_variances = is_fit and pairing.hierarchical and pairing.reference is not None
    require(len(pairing.variances) == len(players) * has_variances, "its variances are not those of its players")
    return pairing
