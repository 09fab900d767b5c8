"""A curriculum that favours the kinds and levels whose groups have mixed results.

A group whose episodes all end alike has next to no gradient, whether they all fail or all succeed.
"""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from netarena_gym.core.episode import unwrap
from netarena_gym.evaluation.pool import Job
from netarena_gym.training.runner import EnvPool
from netarena_gym.training.scoring import SAFE_SUCCESS, Result, term_of
from netarena_gym.training.tasks import TaskMix

_MAX_CANDIDATES = 16
_MIN_WEIGHT = 0.1  # Nothing drops out for good, since what is hopeless now may be learnable later.
_SMOOTHING = 0.2


class Topic(NamedTuple):
    """What a task is about, as far as the curriculum tells tasks apart."""

    part: str
    level: int
    kinds: tuple[str, ...]

    @property
    def level_key(self) -> str:
        """The name of the part's level in `GroupCurriculum.mixed`."""
        return f"{self.part}/{self.level}"

    @property
    def kind_keys(self) -> list[str]:
        """The names of the task's kinds at that level in `GroupCurriculum.mixed`."""
        return [f"{self.level_key}/{kind}" for kind in dict.fromkeys(self.kinds)]


class GroupCurriculum:
    """A choice among the tasks of a mix, by rejection sampling. It plays no task that the mix could not give.

    Its choice depends only on the seed and on `mixed`, so processes that record the same groups choose alike.

    With `is_sparse`, only a difference in safe success makes a group mixed, as only that is paid.

    Attributes:
        mixed: the recent share of groups with mixed results, by `PART/LEVEL` and by `PART/LEVEL/KIND`.
    """

    def __init__(self, tasks: TaskMix, pool: EnvPool, is_sparse: bool = False) -> None:
        self.mixed: dict[str, float] = {}
        self._tasks, self._pool, self._is_sparse = tasks, pool, is_sparse

    def choose(self, seed: int) -> tuple[Job, Topic]:
        """Return the job to play in the place of a seed's own, which is the first candidate, with its topic."""
        rng = random.Random(seed)
        best = max([_MIN_WEIGHT, *self.mixed.values()])
        for _ in range(_MAX_CANDIDATES):
            job, topic = self._candidate(seed)
            if rng.random() * best < self._weight(topic):
                break
            seed = rng.randrange(2**40)
        return job, topic

    def record(self, episodes: Iterable[tuple[int, Topic, Result]]) -> None:
        """Learn from a batch's scored episodes, each with the seed that names its group."""
        outcomes: dict[tuple[int, Topic], list[object]] = defaultdict(list)
        for seed, topic, result in episodes:
            # Latency is left out: it nearly always varies, and teaches no repair.
            dense = round(result["correctness"], 6), result["is_safe"]
            outcomes[seed, topic].append(term_of(result, SAFE_SUCCESS) if self._is_sparse else dense)
        for (_, topic), group in outcomes.items():
            if len(group) > 1:
                for key in (*topic.kind_keys, topic.level_key):
                    before = self._share(key, topic)
                    self.mixed[key] = before + _SMOOTHING * ((len(set(group)) > 1) - before)

    def _weight(self, topic: Topic) -> float:
        """Return how much a task of this topic is wanted, from `_MIN_WEIGHT` to 1."""
        return max(_MIN_WEIGHT, fmean(self._share(key, topic) for key in topic.kind_keys or [topic.level_key]))

    def _share(self, key: str, topic: Topic) -> float:
        """Return a share of mixed groups. A kind that has not been played has its level's, and a level has 1."""
        return self.mixed.get(key, self.mixed.get(topic.level_key, 1.0))

    def _candidate(self, seed: int) -> tuple[Job, Topic]:
        """Generate the task of a seed, and return its job and its topic."""
        job = self._tasks.job(seed)
        env = self._pool.borrow(job)
        try:
            job = dataclasses.replace(job, seed=job.fitting_seed(unwrap(env)), require=())
            task = unwrap(env).generate(job.seed, job.reset_options)
        finally:
            self._pool.give_back(env)
        return job, Topic(job.part, task.level, task.kinds)
