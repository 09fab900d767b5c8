"""Choosing the tasks that the search for weak spots plays next.

They are picked from many candidates, since to generate a task costs far less than to have a model play it. A region is
the tasks of some kinds, level or size (see `space.py`).
"""

import itertools
import random
from collections.abc import Mapping

import numpy as np

from netarena_gym.evaluation.search.evidence import Evidence, Floats, Mask
from netarena_gym.evaluation.search.space import SearchSpace, SearchTask, TaskRegion

OUTCOMES = ("failure", "unsafe")
_FIRST_SEED = 2**41
_CANDIDATES_FOR_EACH = 2
_MAX_CANDIDATES = 400
_MIN_PROBABILITY = 0.75  # A wrong suspicion costs episodes but no more: it will not be confirmed.


class SteeredSearch:
    """A Bayesian search for the region of tasks in which an agent fails, or is unsafe, more than elsewhere.

    The caller plays what `propose()` gives and reports to `observe()`. When `suspect()` names a region, the caller
    tests it on fresh tasks and reports to `settle()`.

    Args:
        space: the regions, and the means to generate tasks in them.
        seed: the seed of the search's choices, and of its tasks' seeds.
    """

    def __init__(self, space: SearchSpace, seed: int) -> None:
        priors = space.regions()
        if not priors:
            raise ValueError("these options leave one kind, one level and one size, so there is nothing to search")
        self.space = space
        self._regions = list(priors)
        self._evidence = {outcome: Evidence(np.array(list(priors.values()))) for outcome in OUTCOMES}
        self._rng = random.Random(seed)
        self._seeds = itertools.count(_FIRST_SEED + seed * 2**20)
        self._candidates: list[tuple[SearchTask, Mask]] = []
        self._reachable = np.ones(len(priors))  # Halved whenever a candidate misses its region, which may have no task.

    def propose(self, count: int) -> list[SearchTask]:
        """Generate more candidate tasks, and take out the `count` that should tell most about which region is weak."""
        posteriors = {outcome: evidence.posterior.copy() for outcome, evidence in self._evidence.items()}
        for _ in range(count * _CANDIDATES_FOR_EACH):
            self._add_candidate(sum(posteriors.values(), np.zeros(len(self._regions))))
        self._add_candidate(np.ones(len(self._regions)))  # A suspicion is also tested by looking elsewhere.
        del self._candidates[:-_MAX_CANDIDATES]
        chosen = []
        for _ in range(count):
            masks = np.array([mask for _, mask in self._candidates])
            gains = sum(evidence.gains(masks, posteriors[outcome]) for outcome, evidence in self._evidence.items())
            task, mask = self._candidates.pop(int(np.argmax(np.round(gains, 9))))
            chosen.append(task)
            # The batch is played before any outcome is known, so steer its other tasks away from this one's regions.
            for posterior in posteriors.values():
                posterior[mask] *= np.maximum(0.25, posterior[mask] ** 0.25)
        return chosen

    def observe(self, task: SearchTask, outcomes: Mapping[str, bool]) -> None:
        """Record how a task went. `outcomes` says whether each of `OUTCOMES` occurred."""
        mask = self._mask(task)
        for outcome, evidence in self._evidence.items():
            evidence.observe(mask, outcomes[outcome])

    def suspect(self, min_probability: float = _MIN_PROBABILITY) -> TaskRegion | None:
        """Return the region most likely to be weak, if it is likely enough to be worth confirming."""
        for evidence in self._evidence.values():
            evidence.update()
        chances = np.max([evidence.posterior for evidence in self._evidence.values()], axis=0)
        return self._regions[int(chances.argmax())] if chances.max() >= min_probability else None

    def settle(self, region: TaskRegion, confirmed: Mapping[str, bool]) -> None:
        """Record, for each of `OUTCOMES`, whether a suspected region was confirmed. It is not suspected again."""
        for outcome, evidence in self._evidence.items():
            evidence.settle(self._regions.index(region), confirmed[outcome])

    def _mask(self, task: SearchTask) -> Mask:
        """Return, for each region, whether the task lies in it."""
        return np.array([task in region for region in self._regions])

    def _add_candidate(self, chances: Floats) -> None:
        """Generate a candidate task in a region that is sampled by `chances`.

        If its level takes more kinds than the region names, they come from other likely regions.
        """
        rng, space, seed = self._rng, self.space, next(self._seeds)
        numbers = rng.choices(range(len(self._regions)), (chances * self._reachable + 1e-12).tolist(), k=4)
        aim, *others = (self._regions[number] for number in numbers)
        level = aim.level or rng.choice([each for each in space.levels if each >= len(aim.kinds)] or space.levels)
        fillers = [*(kind for other in others for kind in other.kinds), *rng.sample(space.kinds, len(space.kinds))]
        kinds = list(dict.fromkeys([*aim.kinds, *fillers]))[: max(level, len(aim.kinds))]
        size = rng.choice(aim.sizes) if aim.sizes else space.any_size(rng)
        task = (
            space.draw(seed, size, kinds=sorted(kinds), level=[level])
            or space.draw(seed, size, kinds=sorted(kinds))
            or space.draw_uniformly(seed, rng)
        )
        mask = self._mask(task)
        self._reachable[numbers[0]] /= 2
        self._reachable[mask] = 1
        self._candidates.append((task, mask))
