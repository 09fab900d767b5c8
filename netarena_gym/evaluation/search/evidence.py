"""A Bayesian estimate of the region of tasks in which an agent is weak, from the episodes so far.

A region is the tasks of some kinds, level or size (see `space.py`). The model is that the agent goes wrong at some base
rate everywhere, and more often in at most one region. Once such a region is confirmed, its episodes are set aside and
the same question is asked of the rest.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
"""For each region, whether a task lies in it. For several tasks it is a matrix, with one such row for each."""

_BASE_RATES = np.array([0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])
_SEVERITIES = np.array([0.4, 0.7, 0.95])
"""The share of the episodes that would have gone well, but that a weakness spoils."""
_WEAK_RATES = _BASE_RATES[:, None] + (1 - _BASE_RATES[:, None]) * _SEVERITIES
_ODDS_OF_NO_WEAKNESS = 1.0


class Evidence:
    """The posterior over which region is weak, for one bad outcome: failure, or being unsafe.

    Regions are numbered, and a task is given as the mask of those that it lies in.

    Args:
        priors: for each region, its weight before any episode. The weights need not sum to 1.
    """

    def __init__(self, priors: Floats) -> None:
        self._priors = priors / priors.sum()
        self._confirmed: Mask = np.zeros(len(priors), bool)
        self._tasks: list[Mask] = []
        self._bad: list[bool] = []
        self.update()

    def observe(self, task: Mask, bad: bool) -> None:
        """Record whether a task had the bad outcome. The posterior follows at the next `update()`."""
        self._tasks.append(task)
        self._bad.append(bad)

    def settle(self, region: int, confirmed: bool) -> None:
        """Take a tested region out of the search. If it was `confirmed`, its tasks no longer count as evidence."""
        self._priors[region] = 0
        self._confirmed[region] |= confirmed
        self.update()

    def update(self) -> None:
        """Work out `posterior`: for each region, the probability that it is the weak one."""
        tasks = np.array(self._tasks, bool).reshape(len(self._bad), len(self._priors))
        open_ = ~tasks[:, self._confirmed].any(axis=1)
        tasks, bad = tasks[open_], np.array(self._bad, bool)[open_]
        bad_inside, good_inside = tasks[bad].sum(axis=0), tasks[~bad].sum(axis=0)

        # Log-likelihoods: by base rate with no weakness, and by region, base rate and severity with one.
        plain = bad.sum() * np.log(_BASE_RATES) + (~bad).sum() * np.log1p(-_BASE_RATES)
        weak = (
            plain[:, None]
            + bad_inside[:, None, None] * np.log(_WEAK_RATES / _BASE_RATES[:, None])
            + good_inside[:, None, None] * np.log1p(-_SEVERITIES)
        )
        with np.errstate(divide="ignore"):
            priors = np.log(self._priors / len(_SEVERITIES))
        # "No weakness" is one more region, which holds no task. The rates are estimated apart for each region.
        evidence = np.logaddexp.reduce(weak, axis=(1, 2))
        given_region = np.exp(weak - evidence[:, None, None])
        chances = _softmax(np.append(evidence + priors, np.logaddexp.reduce(plain) + np.log(_ODDS_OF_NO_WEAKNESS)))
        self.posterior: Floats = chances[:-1]
        self._no_weakness = float(chances[-1])
        self._rate_inside: Floats = (given_region * _WEAK_RATES).sum(axis=(1, 2))
        self._rate_outside: Floats = np.append(given_region.sum(axis=2) @ _BASE_RATES, _softmax(plain) @ _BASE_RATES)

    def gains(self, tasks: Mask, posterior: Floats) -> Floats:
        """Return each task's expected information gain: how much its outcome would tell of which region is weak.

        The gain is the mutual information between the two, in nats. It is 0 for a task in a confirmed region.

        Args:
            tasks: a matrix with a row for each task, and a column for each region.
            posterior: for each region, the probability that it is the weak one. It is a parameter so that a caller who
                picks a batch can lower it for the regions that the batch already covers.
        """
        chances = np.append(posterior, self._no_weakness)
        chances /= chances.sum()

        def mean_for_each_task(inside: Floats, outside: Floats) -> Floats:
            """Return each task's expectation of a value that depends on whether it lies in the weak region."""
            return np.asarray(chances @ outside + tasks @ (chances[:-1] * (inside - outside[:-1])))

        inside, outside = self._rate_inside, self._rate_outside
        gains = _entropy(mean_for_each_task(inside, outside)) - mean_for_each_task(_entropy(inside), _entropy(outside))
        return np.where(tasks[:, self._confirmed].any(axis=1), 0.0, gains)


def _entropy(chance: Floats) -> Floats:
    """Return the entropy, in nats, of events that each occur with the given chance."""
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))  # No rate here is 0 or 1.


def _softmax(logarithms: Floats) -> Floats:
    """Return the probabilities that are proportional to the exponentials of `logarithms`."""
    return np.asarray(np.exp(logarithms - np.logaddexp.reduce(logarithms)))
