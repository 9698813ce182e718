"""How a review is to be analysed: its measure, model, method and test, checked against one another."""

from dataclasses import dataclass, field

from linkfit.errors import FormulaError, OptionError, check_choice
from linkfit.formula.functions import label_arguments
from linkfit.formula.terms import Formula
from linkfit.inference.arguments import generator
from linkfit.meta.measures import MEASURES, READY_MADE, Measure
from linkfit.results.settings import SamplerSettings

COMMON_METHODS = ("common", "mh", "peto")  # these take the effect to be the same in every study
METHODS = ("bayes", "ml", "reml", "dl", "pm", *COMMON_METHODS)
_MEASURES_OF_METHOD = {"mh": ("OR", "RR", "RD", "IRR"), "peto": ("OR",)}


@dataclass(frozen=True)
class AnalysisPlan:
    """All that is needed to analyse any set of studies in the same way."""

    measure: Measure
    is_exact: bool  # the likelihood is that of the counts, rather than the normal approximation
    method: str
    test: str = "z"  # or "knha"
    moderators: Formula | None = None
    subgroup: str | None = None  # the user's name for the column
    cluster: str | None = None
    quadrature: int | None = None
    settings: SamplerSettings = field(default_factory=SamplerSettings)

    @property
    def is_bivariate(self) -> bool:
        return self.is_exact and self.measure.arms == 2

    @property
    def is_common(self) -> bool:
        return self.method in COMMON_METHODS

    @property
    def is_sampled(self) -> bool:
        return self.method == "bayes"

    @property
    def pools_counts(self) -> bool:
        """Whether it sums the studies' counts, as Mantel and Haenszel or Peto do, so that zeros need no correction."""
        return self.method in ("mh", "peto")

    @property
    def is_classical(self) -> bool:
        """Whether this is a fit of the normal model to independent studies."""
        return not (self.is_exact or self.cluster or self.is_sampled)

    @property
    def needs_only_effects(self) -> bool:
        """Whether it is classical and reads no counts, so that a refit is a few weighted sums."""
        return self.is_classical and self.method != "mh"

    @property
    def label_columns(self) -> list[str]:
        """The moderators' columns that hold labels, even if they look like numbers."""
        roots = self.moderators.variables.values() if self.moderators else ()
        return [node.value for root in roots for node in label_arguments(root) if node.kind == "name"]


def choose_exact(measure: Measure, has_arms: bool, model: str | None, method: str, cluster: str | None) -> bool:
    """Whether to use the exact model, which is the default wherever there is one."""
    check_choice("model", model, (None, "exact", "bivariate", "normal"))
    check_choice("method", method, METHODS)
    if (suited := _MEASURES_OF_METHOD.get(method)) and not (has_arms and measure.name in suited):
        raise OptionError(
            f"method={method!r} pools the counts of two arms, with measure={' or '.join(map(repr, suited))}. "
            "For a common effect of any other kind, use method='common'."
        )
    if model is None:
        return has_arms and measure.has_exact_model and method in ("bayes", "ml") and cluster is None
    if model == "normal":
        return False
    if not has_arms:
        raise OptionError(f"The {model} model needs each arm's counts. For ready-made effects, use model='normal'.")
    if not measure.has_exact_model or (model == "bivariate" and measure.arms == 1):
        least_arms = 2 if model == "bivariate" else 1
        choices = [name for name, each in MEASURES.items() if each.has_exact_model and each.arms >= least_arms]
        raise OptionError(f"model={model!r} is for measure={' or '.join(map(repr, choices))}. Leave model= out.")
    if method not in ("bayes", "ml"):
        raise OptionError(f"method={method!r} is for model='normal'. For the {model} model, use method='ml'.")
    return True


def choose_test(test: str | None, is_exact: bool, method: str, cluster: str | None) -> str:
    """Knapp and Hartung's, wherever it is defined."""
    check_choice("test", test, (None, "knha", "z"))
    is_defined = method in ("ml", "reml", "dl", "pm") and not is_exact and cluster is None
    if test is not None and method == "bayes":
        raise OptionError("test= is for a fit. A posterior's intervals come from its draws.")
    if test == "knha" and not is_defined:
        raise OptionError(
            "test='knha' is for the normal model with method='reml', 'ml', 'dl' or 'pm', and without cluster=."
        )
    return test or ("knha" if is_defined else "z")


def check_plan(plan: AnalysisPlan) -> None:
    """Refuse options that do not go together."""
    method, moderators = plan.method, plan.moderators
    if plan.quadrature is not None and method != "ml":
        raise OptionError(f"quadrature= is no option with method={method!r}. It is for method='ml'.")
    if plan.cluster is not None and method not in ("bayes", "ml", "reml"):
        raise OptionError(f"method={method!r} takes the studies as independent. With cluster=, use method='reml'.")
    if moderators is None:
        return
    if (
        moderators.bars
        or moderators.smooths
        or moderators.set_columns
        or moderators.offsets
        or "." in moderators.text.split()
        or not moderators.fixed.terms
    ):
        raise FormulaError(f"moderators= takes plain terms, such as 'dose + region', not {moderators.text!r}.")
    if method in _MEASURES_OF_METHOD:
        raise OptionError(f"method={method!r} takes no moderators. Use subgroup=, or method='common'.")
    if plan.subgroup is not None:
        raise OptionError("subgroup= analyses each level alone, without moderators. Give one of the two options.")


def repeatable_settings(method: str, settings: SamplerSettings) -> SamplerSettings:
    """The settings with a number as their seed, so that a refit makes the same draws before saving and after."""
    settings.check_method(method)
    if method != "bayes":
        return settings
    settings.check()
    rng = generator(settings.seed)
    return settings if isinstance(settings.seed, int) else settings._replace(seed=int(rng.integers(2**62)))


def find_measure(name: str) -> Measure:
    """By its name in a model file."""
    return READY_MADE if name == READY_MADE.name else MEASURES[name]
