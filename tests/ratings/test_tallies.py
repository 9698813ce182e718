"""Counting each pair's games together changes no number."""

import warnings

import numpy as np
import pandas as pd
import pytest

import linkfit as lf


@pytest.mark.parametrize("unbeaten", [False, True])
@pytest.mark.parametrize(
    ("scores", "options"),
    [
        ([0, 1], {"advantage": False}),
        ([0, 0.5, 1], {"advantage": False, "reference": 3}),
        ([0, 0.5, 1, 1], {"cluster": "match"}),
        ([0, 0.5, 1, 1], {"ties": "half"}),
    ],
)
def test_a_fit_by_pair_is_the_fit_by_game(scores, options, unbeaten, monkeypatch):
    rng = np.random.default_rng(0)
    first = rng.integers(12, size=400)
    second = (first + rng.integers(1, 12, size=400)) % 12
    games = pd.DataFrame({"first": first, "second": second, "result": rng.choice(scores, 400), "match": first % 7})
    if unbeaten:
        games["result"] = np.select([first == 5, second == 5], [1, 0], games["result"])
    with warnings.catch_warnings(action="ignore", category=lf.SeparationWarning):
        by_game = lf.paired(games, **options)
        monkeypatch.setattr("linkfit.ratings.tallies.COMPILED_ROWS", 1)
        by_pair = lf.paired(games, **options)
        assert by_game.problem.by_pair is None
        assert by_pair.problem.by_pair.data_summary.rows <= (132 if options.get("advantage", True) else 66)
        pd.testing.assert_frame_equal(by_pair.ranking().iloc[:, :5], by_game.ranking().iloc[:, :5], atol=1e-6)
        pd.testing.assert_frame_equal(by_pair.records, by_game.records)
        pd.testing.assert_frame_equal(by_pair.tidy(), by_game.tidy(), atol=1e-6)
        pd.testing.assert_frame_equal(by_pair.predict(), by_game.predict(), atol=1e-6)
        assert by_pair.residuals().to_numpy() == pytest.approx(by_game.residuals().to_numpy(), abs=1e-6)
    for name in ("loglik", "deviance", "null_deviance", "bic", "nobs"):
        assert getattr(by_pair, name) == pytest.approx(getattr(by_game, name))
