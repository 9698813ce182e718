"""A family, as its name, its options and the form of its outcome."""

from collections.abc import Sequence
from dataclasses import fields, replace

from linkfit.errors import OptionError
from linkfit.families import FAMILIES
from linkfit.families.base import Family
from linkfit.families.links import LINKS, Link, Robit
from linkfit.families.outcome import OutcomeForm, OutcomeSummary
from linkfit.storage.archive import require
from linkfit.storage.schema import FamilyRecord, OutcomeRecord


def _known(more: Sequence[type[Family]]) -> dict[str, type[Family]]:
    return FAMILIES | {kind.name: kind for kind in more}


def _options(kind: type[Family]) -> list[str]:
    """Its fields, but for the two that are stored in other ways. Each has its type in `FamilyRecord`."""
    return [field.name for field in fields(kind) if field.name not in ("link", "form")]


def store_family(family: Family, more: Sequence[type[Family]] = ()) -> FamilyRecord:
    link = family.link
    is_custom_link = isinstance(link, Link) and type(link) is not type(LINKS.get(link.name))
    if _known(more).get(family.name) is not type(family) or is_custom_link:
        custom = type(link if is_custom_link else family).__name__
        raise OptionError(
            f"A model file holds no code, so it cannot hold your own {custom}. Use pickle for this result."
        )
    options = {name: getattr(family, name) for name in _options(type(family))}
    if isinstance(options.get("family"), Family):
        options["family"] = store_family(options["family"])
    return FamilyRecord(
        name=family.name,
        link=link.name if isinstance(link, Link) else link,
        link_df=link.df if isinstance(link, Robit) else None,
        **options,
    )


def restore_family(record: FamilyRecord, more: Sequence[type[Family]] = ()) -> Family:
    kinds = _known(more)
    require(record.name in kinds, f"there is no family {record.name!r}")
    options = {name: value for name in _options(kinds[record.name]) if (value := getattr(record, name)) is not None}
    if isinstance(record.family, FamilyRecord):
        options["family"] = restore_family(record.family)
    return kinds[record.name](link=record.link if record.link_df is None else Robit(record.link_df), **options)


def store_outcome(form: OutcomeForm) -> OutcomeRecord:
    return OutcomeRecord(categories=list(form.categories), counts=form.counts, unused=list(form.unused))


def with_outcome(family: Family, record: OutcomeRecord) -> Family:
    categories = tuple(record.categories)
    require(len(set(categories)) == len(categories), "a category is listed twice")
    if family.is_categorical:
        summary = OutcomeSummary("the outcome", labels=categories, declared=categories, ordered=True)
        family = family.settled(summary)
        require(family.form.categories == categories, "the categories do not suit the family")
    else:
        is_binary = family.is_binomial
        require(len(categories) == 2 * is_binary and record.counts <= is_binary, "the outcome does not suit the family")
    return replace(family, form=OutcomeForm(categories, record.counts, tuple(record.unused)))
