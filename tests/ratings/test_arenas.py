"""Logs as arenas publish them, half points, and pools that are not all linked."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf


@pytest.fixture(scope="module")
def battles():
    rng, names = np.random.default_rng(0), np.array(["alder", "birch", "tiefighter", "drawbridge"])
    first, second = rng.permuted(np.tile(np.arange(4), (600, 1)), axis=1).T[:2]
    lead = 0.4 * (first - second) + rng.logistic(size=600)
    winner = np.select([lead > 0.5, lead < -0.5, lead > 0], ["model_a", "model_b", "tie"], "tie (bothbad)")
    return pd.DataFrame({"model_a": names[first], "model_b": names[second], "winner": winner})


def scores(battles):
    return battles["winner"].map({"model_a": 1.0, "model_b": 0.0}).fillna(0.5)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_a_log_needs_no_options_in_any_format(battles, tmp_path, suffix):
    path = tmp_path / f"log{suffix}"
    match suffix:
        case ".csv":
            battles.to_csv(path, index=False)
        case ".parquet":
            battles.to_parquet(path)
        case _:  # published logs nest each conversation
            battles.assign(turns=[[{"text": "Hello"}]] * len(battles)).to_json(path, orient="records", lines=True)
    expected = lf.paired(battles.assign(score=scores(battles)), "model_a", "model_b", "score")
    assert_allclose(lf.paired(path).coef, expected.coef)


def test_a_winner_whose_name_starts_with_tie_has_not_drawn(battles):
    named = np.select([scores(battles) == 1, scores(battles) == 0], [battles["model_a"], battles["model_b"]], "tie")
    assert_allclose(lf.paired(battles.assign(winner=named)).coef, lf.paired(battles).coef)


def test_half_points_are_a_fractional_logit_with_a_sandwich_by_game(battles):
    fit = lf.paired(battles, ties="half", reference="alder")
    signs = (pd.get_dummies(battles["model_a"]) * 1 - pd.get_dummies(battles["model_b"])).assign(score=scores(battles))
    logit = lf.fit("score ~ birch + drawbridge + tiefighter", signs, "quasibinomial", cov="HC0")
    players = ["birch", "drawbridge", "tiefighter"]
    assert_allclose(fit.abilities[players], logit.coef[players], 1e-6)
    assert_allclose(fit.ability_se[players], logit.se[players], 1e-6)

    counts = pd.crosstab([battles["model_a"], battles["model_b"]], scores(battles)).set_axis(list("ldw"), axis=1)
    counted = lf.paired(counts.reset_index(), counts=("w", "l", "d"), ties="half", reference="alder")
    assert_allclose(counted.ability_se, fit.ability_se, 1e-6)
    assert counted.records.equals(fit.records)


def test_an_isolated_pair_is_refused_or_left_out_and_named(battles):
    island = pd.DataFrame({"model_a": ["yew"] * 2, "model_b": ["fir"] * 2, "winner": ["model_a", "model_b"]})
    pool = pd.concat([battles, island], ignore_index=True)
    with pytest.raises(lf.DataError, match="connected='largest'"):
        lf.paired(pool)
    largest = lf.paired(pool, connected="largest")
    assert_allclose(largest.coef, lf.paired(battles).coef)
    assert "'fir', 'yew'" in largest.summary().replace(" and ", ", ")
    assert len(lf.paired(pool, hierarchical=True).players) == 6


@pytest.mark.parametrize("data", [False, True])
def test_a_saved_arena_keeps_its_leaderboards_and_writes_its_report(battles, tmp_path, data):
    fit = lf.paired(battles.assign(topic=["code", "prose"] * 300), ties="half", by="topic")
    loaded = lf.load(fit.save(tmp_path / "arena.lf", data=data))
    pd.testing.assert_frame_equal(loaded.leaderboards("elo"), fit.leaderboards("elo"))
    assert loaded.summary("elo") == fit.summary("elo")
    page = loaded.report(tmp_path / "arena.html").read_text()
    assert "prose" in page
    assert "spline" not in page


def test_a_player_whose_name_looks_like_a_number_is_no_newcomer_in_a_file(battles, tmp_path):
    fit = lf.paired(battles.replace({"alder": "1,10", "birch": "1,1"}), hierarchical=True)
    game = pd.DataFrame({"model_a": ["1,10"], "model_b": ["1,1"]})
    game.to_csv(path := tmp_path / "game.csv", index=False)
    assert_allclose(fit.predict(path), fit.predict(game))


def test_the_plot_of_leaderboards_shows_the_first_categories_or_those_that_are_named(battles):
    presenter = lf.paired(battles.assign(topic=list(range(10)) * 60), by="topic").presenter()
    assert [panel.title for panel in presenter.panels("leaderboards")] == list("01234567")
    assert [panel.title for panel in presenter.panels("leaderboards", categories=[9, "8"])] == ["9", "8"]
