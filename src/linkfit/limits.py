"""The stated limits of size. Past one, linkfit refuses before it allocates."""

from linkfit.errors import FitError

FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 50
FORMULA_TERMS = 20_000
BASIS_COLUMNS = 1_000  # of one polynomial or spline
SMOOTH_KNOTS = 500  # for each variable of a smooth
DENSE_COEFFICIENTS = 10_000  # all but those of one huge factor
COEFFICIENTS = 5_000_000
CATEGORIES = 200  # the default of an outcome's `max_categories`
PROBIT_CATEGORIES = {"independent": 20, "free": 6}  # by the covariance
GROUP_EFFECTS = 30  # for each level of one grouping factor
QUADRATURE_POINTS = 150
QUADRATURE_NODES = 10_000  # points to the power of the effects
TABLE_ROWS = 5_000_000  # of a table of means, pairs or relativities
TREATMENTS = 300  # of a network
RANKED_COMPARISONS = 100_000_000  # entrants who are left, summed over every place of every contest
CHAINS = 256
DRAWN_NUMBERS = 500_000_000  # chains × draws × parameters, or rows × replicates: 4 GB
MODEL_FILE_BYTES = 8 * 2**30  # unpacked
MANIFEST_BYTES = 2**29  # the part of a model file that holds names and levels


def check_dense(size: int) -> None:
    if size > DENSE_COEFFICIENTS:
        raise FitError(
            f"This needs a dense matrix of {size:,} by {size:,} coefficients, and the limit is "
            f"{DENSE_COEFFICIENTS:,}. Ask for single coefficients with contrast(), or merge rare levels."
        )
