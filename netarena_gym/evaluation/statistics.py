"""Confidence intervals and significance tests, all at 95%.

A task is the unit of evidence, however often it is repeated.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_Z_OF_POWER = NormalDist().inv_cdf(0.8)
_RESAMPLES = 9_999


class Estimate(NamedTuple):
    """A measured value, with the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float


def wilson(rate: float, trials: float) -> Estimate:
    """Return `rate` with Wilson's score interval for that many independent trials."""
    correction = Z * Z / trials
    centre = (rate + correction / 2) / (1 + correction)
    half_width = Z * math.sqrt(rate * (1 - rate) / trials + correction / (4 * trials)) / (1 + correction)
    return Estimate(rate, centre - half_width if rate > 0 else 0.0, centre + half_width if rate < 1 else 1.0)


def rate_over_tasks(outcomes: Sequence[Sequence[float]]) -> Estimate:
    """Return the mean of the tasks' rates, with Wilson's interval. `outcomes` holds each task's repeats.

    Repeats of a task tend to agree, and then tell less than new tasks would. So the interval uses an effective number
    of trials: as many independent ones as would have the variance seen. That lies between the number of tasks, if
    repeats always agree, and the number of episodes. An outcome may be a score from 0 to 1, which varies no more than
    one that is 0 or 1, so the interval is then on the wide side.
    """
    rates = [sum(task) / len(task) for task in outcomes]
    tasks, episodes, rate = len(rates), sum(map(len, outcomes)), fmean(rates)
    if tasks == 1 or rate in (0, 1):
        return wilson(rate, tasks)
    variance = sum((each - rate) ** 2 for each in rates) / (tasks - 1) / tasks
    trials = rate * (1 - rate) / variance if variance else episodes
    return wilson(rate, min(max(trials, tasks), episodes))


def pass_at(k: int, tries: int, passes: int) -> float:
    """Return pass@k: the chance that at least one of `k` tries passes, estimated without bias from more tries."""
    return 1 - math.comb(tries - passes, k) / math.comb(tries, k)


def pass_all(k: int, tries: int, passes: int) -> float:
    """Return pass^k: the chance that all of `k` tries pass, estimated from `passes` in `tries`."""
    return math.comb(passes, k) / math.comb(tries, k)


def paired_difference(differences: Sequence[float]) -> Estimate:
    """Return the mean of two runs' differences on the same tasks, with Agresti and Min's interval.

    That method adds half an imaginary task to each of the four outcomes: both runs pass, neither does, only the first,
    and only the second.
    """
    pairs = len(differences) + 2
    centre = sum(differences) / pairs
    variance = (sum(each * each for each in differences) + 1) / pairs - centre**2
    half_width = Z * math.sqrt(variance / pairs)
    return Estimate(fmean(differences), max(-1.0, centre - half_width), min(1.0, centre + half_width))


def paired_p_value(differences: Sequence[float]) -> float:
    """Return the p-value of a paired permutation test on two runs' differences on the same tasks.

    It is how often swapping the runs at random, task by task, gives a gap as large. With no repeats, that is McNemar's
    exact test.
    """
    gaps = np.array([each for each in differences if each])
    if not len(gaps):
        return 1.0
    if np.allclose(abs(gaps), abs(gaps[0])):
        fewer = int(min((gaps > 0).sum(), (gaps < 0).sum()))
        tail = (_log_choose(len(gaps), wins) - len(gaps) * math.log(2) for wins in range(fewer + 1))
        return min(1.0, 2 * math.fsum(map(math.exp, tail)))
    rng = np.random.default_rng(0)
    sizes, counts = np.unique(abs(gaps), return_counts=True)
    totals = (2 * rng.binomial(counts, 0.5, (_RESAMPLES, len(sizes))) - counts) @ sizes
    return (int((abs(totals) >= abs(gaps.sum()) - 1e-9).sum()) + 1) / (_RESAMPLES + 1)


def fisher_p_value(first: Sequence[bool], second: Sequence[bool]) -> float:
    """Return the p-value of Fisher's exact test that an outcome is more frequent in the first group than the second."""
    events = sum(first) + sum(second)
    total = _log_choose(len(first) + len(second), events)
    tail = (
        _log_choose(len(first), count) + _log_choose(len(second), events - count) - total
        for count in range(sum(first), min(len(first), events) + 1)
    )
    return min(1.0, math.fsum(map(math.exp, tail)))


def _log_choose(items: int, chosen: int) -> float:
    """Return the logarithm of a binomial coefficient, which itself may have thousands of digits."""
    return math.lgamma(items + 1) - math.lgamma(chosen + 1) - math.lgamma(items - chosen + 1)


def tasks_needed(differences: Sequence[float], tests: int = 1) -> int | None:
    """Return how many tasks would show a difference of the size seen with 80% power, or `None` if it is 0.

    `tests` is the number of comparisons among which the significance level is shared.
    """
    mean, square = fmean(differences), fmean(each * each for each in differences)
    if abs(mean) < 1e-12:
        return None
    z = NormalDist().inv_cdf(1 - ALPHA / tests / 2)
    return math.ceil((z * math.sqrt(square) + _Z_OF_POWER * math.sqrt(max(0.0, square - mean**2))) ** 2 / mean**2)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, so that the chance of any false positive among them all stays below alpha."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[place] = max(floor, min(1.0, p_values[place] * (len(p_values) - rank)))
    return adjusted
