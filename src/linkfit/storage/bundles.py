"""Several fits of one model in one file: those that were pooled, or those of `lf.fit_each`."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, NamedTuple

from linkfit.errors import FitError, LinkfitWarning
from linkfit.results.each import EachResult, LevelEstimates, SavedFits
from linkfit.results.fit import FitResult
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.results import Codec, Kinds, restore_result, store_result
from linkfit.storage.schema import FORMAT, VERSION, BundleManifest, LevelsRecord


class Bundle(NamedTuple):
    """The fits of such a file. Without `levels`, they are to be pooled."""

    fits: list[FitResult]
    levels: LevelsRecord | None

    def by_level(self) -> tuple[SavedFits[Any], LevelEstimates]:
        """What `EachResult` is made of."""
        record = self.levels
        assert record is not None
        codes = [code for code in range(len(record.labels)) if code not in record.failed]
        fits, found = dict(zip(codes, self.fits, strict=True)), LevelEstimates()
        found.add_measures({code: found.add_fit(code, fit) for code, fit in fits.items()})
        found.failed = {code: FitError(message) for code, message in record.failed.items()}
        found.cautions = {code: [(message, LinkfitWarning)] for code, message in record.warnings.items()}
        return SavedFits(record.by, tuple(record.labels), record.dropped, fits), found


def store_bundle(
    fits: Iterable[FitResult], codec: Codec, levels: LevelsRecord | None, arrays: Writer, with_rows: bool
) -> BundleManifest:
    members = []
    for number, fit in enumerate(fits):
        members.append(store_result(fit, codec, its_arrays := Writer(), with_rows))
        arrays.adopt(str(number), its_arrays)
    return BundleManifest(
        format=FORMAT, version=VERSION, linkfit=version("linkfit"), kind="bundle", members=members, levels=levels
    )


def store_levels(fits: EachResult[Any]) -> LevelsRecord:
    codes = {level: code for code, level in enumerate(fits.levels)}
    failed, warnings = ({codes[level]: text for level, text in each.items()} for each in (fits.failed, fits.warnings))
    return LevelsRecord(by=fits.by, labels=list(codes), dropped=fits.n_dropped, failed=failed, warnings=warnings)


def restore_bundle(manifest: BundleManifest, arrays: Reader, kinds: Kinds) -> Bundle:
    members, record = manifest.members, manifest.levels
    require({each.kind for each in members} in ({"fit"}, {"matched_fit"}), "it does not hold fits of one kind")
    if record is not None:
        require(len(set(record.labels)) == len(members) + len(record.failed), "its levels are not those of its fits")
        require(len(set(record.labels)) == len(record.labels), "a level is listed twice")
        require(all(code < len(record.labels) for code in record.failed | record.warnings), "a level is not listed")
    folders = arrays.folders()
    fits = [restore_result(member, folders[str(number)], kinds) for number, member in enumerate(members)]
    return Bundle([fit for fit in fits if isinstance(fit, FitResult)], record)
