"""Cut a frame into files or partitions, and compare the fits."""

from itertools import pairwise

import numpy as np
from numpy.testing import assert_allclose


def pieces(frame, cuts):
    return [frame.iloc[start:stop] for start, stop in pairwise([0, *cuts, len(frame)])]


def as_parquet(folder, frame, cuts=()):
    folder.mkdir(exist_ok=True)
    for number, piece in enumerate(pieces(frame, cuts)):
        piece.to_parquet(folder / f"part.{number}.parquet", index=False)
    return folder


def as_dask(frame, cuts=()):
    import dask
    import dask.dataframe as dd

    return dd.from_delayed([dask.delayed(piece) for piece in pieces(frame, cuts)], meta=frame.iloc[:0])


def close(found, expected):
    assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=1e-8, atol=1e-9)


def same_table(found, expected):
    assert found.index.equals(expected.index)
    close(found, expected)


def same_fit(found, expected):
    same_table(found.coef, expected.coef)
    close(found.se, expected.se)
    close(list(found.aux.values()), list(expected.aux.values()))
    for name in ("loglik", "deviance", "dispersion", "nobs", "n_dropped", "df_resid"):
        close(getattr(found, name), getattr(expected, name))


def passes(fit):
    """How often a streamed fit has read its data."""
    return fit.problem.rows.read.passes
