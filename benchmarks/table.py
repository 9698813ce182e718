"""Judge a job's runs against its targets, as a record and as a line of a Markdown table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import Model
from benchmarks.job import Answer, Job, Run, Tolerance

COLUMNS = ["job", "linkfit", "fastest peer", "its time", "ratio", "target", "peak memory", "answers agree"]


def markdown(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


HEADER = f"{markdown(COLUMNS)}\n{markdown('---' for _ in COLUMNS)}"


def differences(ours: Answer, theirs: Answer, tolerance: Tolerance) -> list[str]:
    """How the answers differ on what the peer reports, which must all be among ours. NaN never agrees."""
    names = list(theirs.estimate)
    if absent := [name for name in names if name not in ours.estimate]:
        return [f"no estimate of {absent[0]}"]
    estimate = pd.Series(ours.estimate)[names]
    shift = pd.Series(theirs.estimate) - estimate
    if ours.se is None:
        checks = [(shift / (1 + estimate.abs()), tolerance.plain, "{} by {:.2g}")]
    else:
        se = pd.Series(ours.se)[names]
        checks = [(shift / se, tolerance.estimate, "{} by {:.2g} se")]
        if theirs.se is not None:
            checks.append((pd.Series(theirs.se) / se - 1, tolerance.se, "se of {} by {:.1%}"))
    gaps = [(gap.abs().fillna(np.inf), limit, text) for gap, limit, text in checks]
    return [text.format(gap.idxmax(), gap.max()) for gap, limit, text in gaps if gap.max() > limit]


def effective_draws(run: Run) -> float | None:
    return run.answer.effective_draws if run.answer else None


def cost(run: Run) -> float:
    """Seconds, or for a sampler seconds per effective draw."""
    return run.seconds / (effective_draws(run) or 1)


def speed(run: Run) -> str:
    if run.problem:
        return run.problem
    time = f"{run.seconds:.3g} s" if run.seconds >= 0.9995 else f"{1000 * run.seconds:.3g} ms"
    return f"{1 / cost(run):,.0f} draws/s in {time}" if effective_draws(run) else time


def verdict(met: bool | None) -> str:
    return {True: ": met", False: ": **missed**", None: ""}[met]


@dataclass(frozen=True)
class Row:
    job: Job
    model: Model
    ours: Run
    peers: Sequence[Run]

    @property
    def fastest(self) -> Run | None:
        return min((peer for peer in self.peers if not peer.problem), key=cost, default=None)

    @property
    def ratio(self) -> float | None:
        return cost(self.fastest) / cost(self.ours) if self.fastest and not self.ours.problem else None

    @property
    def speed_met(self) -> bool | None:
        return self.ratio >= self.job.speedup if self.ratio and self.job.speedup else None

    @property
    def memory_met(self) -> bool | None:
        if self.job.memory and self.ours.peak_bytes:
            return self.job.memory.met(self.ours, self.model, self.fastest)
        return None

    @property
    def disagreements(self) -> list[str] | None:
        """With every peer that gave an answer; None where there was nothing to compare."""
        answered = [peer for peer in self.peers if peer.answer]
        if not (self.ours.answer and answered):
            return None
        tolerance = self.job.tolerance
        return [f"{p.name}, {text}" for p in answered for text in differences(self.ours.answer, p.answer, tolerance)]

    def line(self) -> str:
        peers = [self.fastest.name] if self.fastest else []
        peers += [f"({peer.name}: {peer.problem})" for peer in self.peers if peer.problem]
        memory = agreement = ""
        if self.job.memory and self.ours.peak_bytes:
            used = f"{self.ours.peak_bytes / 1e6:,.0f} MB, {self.ours.extra_bytes / 1e6:,.0f} in the call"
            memory = f"{used}; {self.job.memory.text}{verdict(self.memory_met)}"
        if (found := self.disagreements) is not None:
            agreement = f"**no**: {'; '.join(found)}" if found else "yes"
        cells = [
            self.job.name,
            speed(self.ours),
            " ".join(peers),
            speed(self.fastest) if self.fastest else "",
            f"{self.ratio:.3g}" if self.ratio else "",
            f"{self.job.speedup:.2g}{verdict(self.speed_met)}" if self.job.speedup and self.peers else "",
            memory,
            agreement,
        ]
        return markdown(cell or "–" for cell in cells)

    def record(self) -> dict[str, Any]:
        def measured(run: Run) -> dict[str, Any]:
            return {**{k: v for k, v in vars(run).items() if k != "answer"}, "effective_draws": effective_draws(run)}

        return {
            "job": self.job.name,
            "rows": self.model.rows,
            "linkfit": measured(self.ours),
            "peers": [measured(peer) for peer in self.peers],
            "ratio": self.ratio,
            "target": self.job.speedup,
            "speed_met": self.speed_met,
            "memory_met": self.memory_met,
            "disagreements": self.disagreements,
        }
