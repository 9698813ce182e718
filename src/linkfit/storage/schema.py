"""The manifest of a model file.

These records are the format, and docs/model-format.md describes them. Files of every version must always open,
so a field that version 1 lacks is optional, and its absence means what version 1 meant.
"""

from typing import Annotated, Final, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT: Final = "linkfit-model"
VERSION: Final = 2

Label = bool | int | float | str
Name = str | tuple[Label, str]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Record(BaseModel):
    """A part of the manifest. An unknown field is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants", defer_build=True)


class Header(BaseModel):
    """What the manifest of every version holds."""

    format: Literal["linkfit-model"]
    version: int
    linkfit: str  # the release that wrote it
    kind: object = None


# The model


class FormulaRecord(Record):
    """A formula or a condition, as text to be parsed again."""

    text: str
    columns: list[str]  # those that it mentions, in the order in which a dot lists them


class FamilyRecord(Record):
    """A family's name and options. One that it does not have, or that was not given, is left out."""

    name: str
    link: str | None = None
    link_df: int | float | None = None
    theta: int | float | None = None
    power: int | float | None = None
    df: int | float | None = None
    order: list[Label] | None = None
    nonparallel: bool | list[str] | None = None
    reference: Label | None = None
    covariance: str | None = None
    max_categories: Count | None = None
    family: "str | FamilyRecord | None" = None
    zero: str | None = None
    zero_link: str | None = None
    kind: str | None = None
    dispersion: str | None = None


class OutcomeRecord(Record):
    """The outcome's form: its categories, and whether it came as counts."""

    categories: list[Label]
    counts: bool
    unused: list[Label]


class Scaling(Record):
    """What `scale` learned from the data."""

    mean: Finite
    sd: Positive


class Polynomial(Record):
    """What `poly` learned from the data. Raw powers need only the degree."""

    degree: Count
    centres: list[Finite] | None = None
    norms: list[Positive] | None = None


class Spline(Record):
    """The knots of `ns` or `bs`."""

    knots: list[Finite]
    degree: Count | None = None


class SplineRecord(Record):
    """The basis of one of a smooth's variables: each function's values at the knots, and its roughness."""

    knots: list[Finite]
    values: list[list[Finite]]
    roughness: list[Annotated[float, Field(ge=0, allow_inf_nan=False)]]


class SmoothRecord(Record):
    """A smooth's bases, and the means by which its columns are centred."""

    bases: list[SplineRecord]
    means: list[Finite] | None = None


class ColumnSummaryRecord(Record):
    """A predictor's column in the fitted rows: numbers, or else levels."""

    mean: float
    grid: Annotated[tuple[float, ...], Field(max_length=1_000)]
    is_binary: bool
    times: Literal["dates", "durations"] | None = None
    levels: tuple[Label, ...]


class ModelRecord(Record):
    """The formulas, the family, and what they learned from the data."""

    formula: FormulaRecord
    sides: list[FormulaRecord]
    family: FamilyRecord
    outcome: OutcomeRecord
    roles: dict[
        Literal["exposure", "weights", "frequencies", "cluster", "second_cluster", "strata", "sampling_weights"], str
    ]
    subset: FormulaRecord | None = None
    mean_sampling_weight: Positive = 1.0
    transforms: dict[str, Scaling | Spline | Polynomial]
    variables: dict[str, Count | list[Label]]
    groups: dict[str, list[Label]]
    coefficients: list[Name]
    smooths: dict[str, SmoothRecord] | None = None


# What was found


class OmittedRecord(Record):
    """How many rows were left out, by reason."""

    missing: Count
    columns: dict[str, Count]
    marks: list[tuple[str, str, Count]]
    unexposed: Count
    weightless: Count
    outside: Count = 0  # the subset


class CovarianceRecord(Record):
    """The form in which a covariance is stored, which says which arrays hold it."""

    form: Literal["dense", "bordered", "sparse", "crossed", "partial"]
    scale: float = 1.0
    meat: Literal["blocks", "sparse", "root", "crossed"] | None = None
    root_rows: Count = 0
    players: tuple[Count, Count] | None = None  # the range of the abilities, in the sparse form
    centred: Count = 0  # the leading parameters that are measured from covariance/origin
    less: "CovarianceRecord | None" = None  # one to subtract, whose arrays are under less/


class StatisticsRecord(Record):
    """The measures of fit that a summary shows."""

    nobs: float
    parameters: Count | Annotated[float, Field(ge=0, allow_inf_nan=False)]  # smooths count by their edf
    df_resid: Finite
    loglik: float
    deviance: float
    pearson: float
    dispersion: float
    grouped_trials: bool
    points: Count


class ElasticNetRecord(Record):
    """The elastic net's options as they were given, and then the strength and folds that were used."""

    strength: Finite | tuple[Finite, ...] | None = None
    l1_ratio: Finite
    standardize: bool
    free: tuple[str, ...]
    folds: Count | str
    seed: Count
    chosen: Finite
    folds_used: Count  # 0 without cross-validation


class FitRecord(Record):
    """How a fit was estimated, and its measures of fit."""

    method: Literal["ml", "firth", "poisson", "reml", "elastic_net", "dl", "pm", "common", "mh", "peto"]
    cov: Literal["model", "HC0", "HC1", "HC3", "knha"]
    quadrature: Count | None = None
    clusters: list[Count] = []  # how many each clustering column has
    strata: Count = 1  # of a survey
    fractional_weights: bool = False  # they chose the sandwich
    df: float
    satterthwaite: bool = False  # the degrees of freedom depend on what is tested
    covariance: CovarianceRecord
    statistics: StatisticsRecord
    null_deviance: float
    maximal_loglik: float | None = None
    overdispersion: tuple[float, str] | None = None  # the p-value and method; without them, Pearson's
    remarks: list[str]
    smooths: list[tuple[str, float, float, float, float]] | None = None  # name, edf, statistic, df, pvalue


class PosteriorRecord(Record):
    """How a posterior was sampled, and from which priors."""

    sampler: Literal["nuts", "metropolis"]
    chains: Annotated[int, Field(ge=1)]
    draws: Annotated[int, Field(ge=4)]  # of each chain
    warmup: Count
    thin: Count
    priors: list[tuple[str, str]]
    statistics: dict[str, Literal["<f8", "<i8", "|b1"]]  # the type of each array in sampler/
    prior_only: bool = False


class TableRecord(Record):
    """A table of numbers, row by row."""

    index: list[Label]
    columns: list[str]
    values: list[list[float]]


class SettingsRecord(Record):
    """The options of a review's sampler, with which it is run again on some of the studies."""

    priors: Literal["flat"] | dict[str, tuple[str, list[Finite]]] | None = None  # each one's class and arguments
    chains: Count
    draws: Count | None = None
    warmup: Count | None = None
    sampler: Literal["nuts", "metropolis"]
    seed: Annotated[int, Field(ge=0)]
    target_accept: Finite | None = None


class ReviewRecord(Record):
    """How the studies of a meta-analysis, a network or a test's accuracy were analysed."""

    measure: Literal["OR", "RR", "RD", "IRR", "MD", "SMD", "proportion", "rate", "correlation", "given"]
    exact: bool
    method: Literal["bayes", "ml", "reml", "elastic_net", "dl", "pm", "common", "mh", "peto"]
    test: Literal["z", "knha"] = "z"
    moderators: FormulaRecord | None = None
    subgroup: str | None = None
    cluster: str | None = None
    quadrature: Count | None = None
    settings: SettingsRecord | None = None
    count: Count
    typical_variance: float
    corrected: Count = 0
    silent: Count = 0
    filled: Count = 0
    treatments: list[Label] = []
    most_arms: Annotated[int, Field(ge=0, le=1000)] = 0  # of one study in a network
    level_sd: Finite = 0.0  # of the prior of a study's level, in a network's posterior
    derived: list[str] = []  # the names of the rows of draws/studies
    tables: dict[str, TableRecord] = {}  # those of the summary that need the rows


class StudiesRecord(Record):
    """What version 1 had in place of a `ReviewRecord`."""

    bivariate: bool
    from_counts: bool
    corrected: Count
    typical_variance: Positive
    moderators: list[str]
    derived: list[str]  # the names of the rows of draws/studies


class ContestsRecord(Record):
    """The columns and options of `lf.rankings`."""

    contest: str
    player: str
    rank: str
    hierarchical: bool
    reference: Label | None = None
    variances: tuple[float, ...]


class LeaderboardRecord(Record):
    """The ranking in one category of games, on the logit scale."""

    category: Label
    table: TableRecord
    elo_unit: float


class PairingRecord(Record):
    """The columns and options of a paired comparison."""

    first: str
    second: str
    outcome: Annotated[tuple[str, ...], Field(min_length=1, max_length=3)]
    advantage: bool | str
    covariates: str | None = None
    hierarchical: bool
    reference: Label | None = None
    unfinished: Count
    variances: tuple[float, ...]
    ties: Literal["davidson", "half"] = "davidson"
    spreads: tuple[tuple[Literal["ability", "drift"], Annotated[float, Field(ge=0, allow_inf_nan=False)]], ...] = ()
    unlinked: tuple[Label, ...] = ()
    unlinked_games: Count = 0
    time: str | None = None
    is_dated: bool = False
    last_time: float = 0.0
    players: tuple[Label, ...] = ()
    leaderboards: list[LeaderboardRecord] = []


# The rows, if they were asked for


class ColumnRecord(Record):
    """The name and type of one stored column."""

    name: Label | None = None
    type: Literal["float", "float32", "integer", "date", "duration", "text", "category", "labels", "numerals"]
    levels: list[Label] | None = None
    ordered: bool = False
    unit: Literal["s", "ms", "us", "ns"] = "ns"
    zone: str | None = None


class RowsRecord(Record):
    """The layout of a stored frame."""

    count: Count
    columns: list[ColumnRecord]
    index: list[ColumnRecord]  # none if the rows are numbered from 0


class Manifest(Record):
    """The JSON part of a model file, which describes everything else in it."""

    format: Literal["linkfit-model"]
    version: Literal[1, 2]
    linkfit: str
    kind: Literal[
        "fit",
        "posterior",
        "penalized_fit",
        "meta_fit",
        "meta_posterior",
        "network_fit",
        "network_posterior",
        "accuracy_fit",
        "accuracy_posterior",
        "paired_fit",
        "paired_posterior",
        "matched_fit",
        "matched_posterior",
        "rankings_fit",
        "rankings_posterior",
    ]
    nobs: Annotated[int, Field(ge=1, lt=2**62)]
    omitted: OmittedRecord
    model: ModelRecord
    column_summaries: dict[str, ColumnSummaryRecord] | None = None
    separating_directions: Count
    fit: FitRecord | None = None
    posterior: PosteriorRecord | None = None
    penalty: ElasticNetRecord | None = None
    review: ReviewRecord | None = None
    study_rows: RowsRecord | None = None
    studies: StudiesRecord | None = None
    pairing: PairingRecord | None = None
    sets: tuple[Count, Count] | None = None  # all, and those with both outcomes
    contests: ContestsRecord | None = None
    rows: RowsRecord | None = None


class LevelsRecord(Record):
    """The levels of `lf.fit_each`. Messages are listed by a level's position."""

    by: str
    labels: list[Label]
    dropped: Count
    failed: dict[Count, str]
    warnings: dict[Count, str]


class BundleManifest(Record):
    """The manifest of several fits of one model: one for each level that has a fit or, without `levels`, imputation."""

    format: Literal["linkfit-model"]
    version: Literal[2]
    linkfit: str
    kind: Literal["bundle"]
    members: list[Manifest]
    levels: LevelsRecord | None = None
