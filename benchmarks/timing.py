"""Times rivals in turn, so that a drifting machine treats them alike."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    """One job's seconds. `theirs` is None where no rival finished."""

    job: str
    ours: float
    rival: str
    theirs: float | None

    @property
    def ratio(self) -> float | None:
        return self.theirs and self.theirs / self.ours


def seconds(job: Callable[[], object]) -> float:
    time.sleep(0.01)  # Lets the last job's thread pools stop spinning.
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def race(
    jobs: dict[str, Callable[[], object]], rounds: int = 5, rtol: float = 1e-8
) -> dict[str, float]:
    """The best time of each job. An untimed round first checks that their answers agree."""
    first, *others = (np.asarray(job()) for job in jobs.values())
    for answer in others:
        np.testing.assert_allclose(answer, first, rtol=rtol, atol=rtol * abs(first).max())
    times = [[seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, np.min(times, axis=0), strict=True))


def against_best(job: str, times: dict[str, float], per: int = 1) -> Row:
    """Our time, under the key "ours", against the best of the rest."""
    rival = min(times.keys() - {"ours"}, key=times.__getitem__)
    return Row(job, times["ours"] / per, rival, times[rival] / per)
