"""What the episodes so far say about which region is weak.

The model: the agent goes wrong at some base rate everywhere, and more often in at most one region. Once that is
confirmed, its episodes are set aside and the same question is asked of the rest.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, logsumexp

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_BASE_RATES = np.array([0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])
_SEVERITIES = np.array([0.4, 0.7, 0.95])
"""The share of the episodes that would have gone well, but that a weakness spoils."""
_WEAK_RATES = _BASE_RATES[:, None] + (1 - _BASE_RATES[:, None]) * _SEVERITIES
_ODDS_OF_NO_WEAKNESS = 1.0


class Evidence:
    """Regions are numbered, and a task is the mask of those that it lies in."""

    def __init__(self, priors: Floats) -> None:
        self._priors = priors / priors.sum()
        self._settled: Mask = np.zeros(len(priors), bool)
        self._tasks: list[Mask] = []
        self._bad: list[bool] = []
        self.update()

    def observe(self, task: Mask, bad: bool) -> None:
        self._tasks.append(task)
        self._bad.append(bad)

    def settle(self, region: int, confirmed: bool) -> None:
        self._priors[region] = 0
        self._settled[region] |= confirmed
        self.update()

    def update(self) -> None:
        """Work out `posterior`: for each region, the probability that it is the weak one."""
        tasks = np.array(self._tasks, bool).reshape(len(self._bad), len(self._priors))
        open_ = ~tasks[:, self._settled].any(axis=1)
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
            weak = logsumexp(weak, axis=2) - np.log(len(_SEVERITIES)) + np.log(self._priors)[:, None]
        joint = np.vstack([weak, plain + np.log(_ODDS_OF_NO_WEAKNESS)])
        joint = np.exp(joint - logsumexp(joint))
        self.posterior: Floats = joint[:-1].sum(axis=1)
        self._base_rate = float(joint.sum(axis=0) @ _BASE_RATES)

    def gains(self, tasks: Mask, posterior: Floats) -> Floats:
        """How much each task's outcome would tell of which region is weak: their mutual information."""
        base = self._base_rate
        weak = base + (1 - base) * float(_SEVERITIES.mean())
        inside = np.minimum(tasks @ posterior, 1.0)
        gains = _entropy(inside * weak + (1 - inside) * base) - inside * _entropy(weak) - (1 - inside) * _entropy(base)
        return np.where(tasks[:, self._settled].any(axis=1), 0.0, gains)


def _entropy(chance: Floats | float) -> Floats:
    return np.asarray(entr(chance) + entr(1 - chance))
