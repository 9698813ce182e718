"""Conditional logits: choices among alternatives, and matched sets with several events."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.contenders import choices, ours
from benchmarks.data import SEED, Model, simulate
from benchmarks.job import Job, times_the_columns


def choice_sets(size: int, model: Model) -> pd.DataFrame:
    """In each set, the alternative of the highest utility is chosen."""
    frame = simulate(replace(model, rows=model.rows // size * size))
    eta = frame[model.numeric].to_numpy() @ np.resize([0.5, -0.4], model.numbers)
    chosen = np.random.default_rng(SEED + 1).gumbel(eta).reshape(-1, size).argmax(axis=1)
    sets, alternatives = np.divmod(np.arange(len(frame)), size)
    return frame.assign(set=sets, alternative=alternatives, y=1 * (alternatives == chosen[sets]))


def scattered_sets(size: int, model: Model) -> pd.DataFrame:
    """Sets of about this size, in no order, with events in over half of their rows."""
    return simulate(model).assign(set=np.random.default_rng(SEED + 1).integers(model.rows // size, size=model.rows))


FORMULA = f"y ~ {' + '.join(f'x{i + 1}' for i in range(8))} + strata(set)"
CHOICES = Model("binomial", 360_000, 8, written=FORMULA, source=partial(choice_sets, 6))

JOBS = [
    Job("choices-clogit", CHOICES, ours.fit, [choices.clogit], 20, times_the_columns(2)),
    Job("choices-xlogit", CHOICES, ours.fit, [choices.xlogit], 2),
    Job(
        "several-events", replace(CHOICES, rows=100_000, source=partial(scattered_sets, 10)), ours.fit, [choices.clogit]
    ),
    Job("large-sets", replace(CHOICES, rows=20_000, source=partial(scattered_sets, 200)), ours.fit, [choices.clogit]),
]
