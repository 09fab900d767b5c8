"""What can be searched: regions of an environment's tasks, and ways to draw a task from one."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.options import Options, unknown_name, validated
from netarena_gym.evaluation.pool import Job
from netarena_gym.evaluation.suite import SuitePart

_ROUND_NUMBERS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
_MULTIPLES_OF_THE_MINIMUM = (1, 3, 6)  # Larger tasks are slow, and searched only on request.
_TRIES = 20

Size = tuple[str, int]


@dataclass(frozen=True)
class SearchTask:
    """A task that the search may play: its job, and the properties that place it in regions."""

    job: Job
    kinds: frozenset[str]
    level: int
    size: Size | None


@dataclass(frozen=True)
class TaskRegion:
    """A set of tasks: those that have all of `kinds`, the `level` if any, and one of `sizes` if any."""

    kinds: tuple[str, ...] = ()
    level: int | None = None
    sizes: tuple[Size, ...] = ()

    def __contains__(self, task: SearchTask) -> bool:
        return (
            task.kinds.issuperset(self.kinds)
            and self.level in (None, task.level)
            and (not self.sizes or task.size in self.sizes)
        )

    def __str__(self) -> str:
        size = f"{self.sizes[0][0]}={' or '.join(str(value) for _, value in self.sizes)}" if self.sizes else ""
        return ", ".join(filter(None, [" + ".join(self.kinds), f"level {self.level}" if self.level else "", size]))


class SearchSpace:
    """The tasks that one search may play, which are those of one part of a suite.

    Options that the part sets are held fixed; its kinds and levels bound the search. A size is one of the environment's
    whole-number options with a value, such as `("routers", 3)`.

    Args:
        env: the unwrapped environment, which generates the tasks.
        part: the part of a suite, with the environment's options.
        sizes: the values to try of each size option, or `None` for up to three small ones of each.
    """

    def __init__(self, env: NetArenaEnv[Any, Any], part: SuitePart, sizes: Mapping[str, Sequence[int]] | None) -> None:
        self._env, self._part = env, part
        self.kinds: list[str] = list(part.options.get("kinds") or env.catalogue())
        self.levels = validated(Options, {"level": part.options.get("level")}).level
        self.sizes = self._chosen_sizes(sizes) if sizes else self._usual_sizes()

    def regions(self) -> dict[TaskRegion, float]:
        """Return each region with its prior probability of being the weak one. Simple ones are the likelier."""
        levels = self.levels if len(self.levels) > 1 else ()
        ranges = [
            tuple((name, value) for value in stretch)
            for name, values in self.sizes.items()
            for cut in range(1, len(values))
            for stretch in (values[:cut], values[cut:])
        ]
        families = [
            (0.5, [TaskRegion((kind,)) for kind in self.kinds if len(self.kinds) > 1]),
            (0.2, [TaskRegion(pair) for pair in itertools.combinations(self.kinds, 2)]),
            (0.1, [TaskRegion(sizes=sizes) for sizes in ranges]),
            (0.05, [TaskRegion(level=level) for level in levels]),
            (0.1, [TaskRegion((kind,), sizes=sizes) for kind in self.kinds for sizes in ranges if len(self.kinds) > 1]),
            (0.05, [TaskRegion((kind,), level) for kind in self.kinds for level in levels if len(self.kinds) > 1]),
        ]
        return {region: share / len(regions) for share, regions in families for region in regions}

    def any_size(self, rng: random.Random) -> Size | None:
        """Return a random value of one size option. All options at their largest together would be huge."""
        if not self.sizes:
            return None
        name = rng.choice(list(self.sizes))
        return name, rng.choice(self.sizes[name])

    def draw(self, seed: int, size: Size | None, **narrowed: Any) -> SearchTask | None:
        """Generate the task of `seed` at a size, with further options in `narrowed`; `None` if no task fits."""
        options = {**self._part.options, **narrowed, **dict([size] if size else [])}
        job = Job(self._part.env, seed, options)
        try:
            task = self._env.generate(seed, job.reset_options)
        except ValueError:
            return None
        return SearchTask(job, frozenset(task.kinds), task.level, size)

    def draw_uniformly(self, seed: int, rng: random.Random) -> SearchTask:
        """Generate the task of `seed` at a random size, without aiming at any region."""
        sizes = itertools.chain((self.any_size(rng) for _ in range(_TRIES)), [None])
        return next(task for size in sizes if (task := self.draw(seed, size)))

    def parts(self, region: TaskRegion) -> Iterator[SuitePart]:
        """Yield the region as parts of a suite, one for each of its sizes that has tasks."""
        for size in region.sizes or [None]:
            options = {**self._part.options, **dict([size] if size else [])}
            if region.level:
                options["level"] = [region.level]
            name = str(TaskRegion(region.kinds, region.level, (size,) if size else ()))
            # A kind may occur only beside others, and must then be picked out from among them.
            for kinds in (list(region.kinds) or self.kinds, self.kinds):
                narrowed = {**options, "kinds": kinds} if region.kinds else options
                require = region.kinds if len(kinds) > 1 else ()
                part = SuitePart(name=name, env=self._part.env, require=require, options=narrowed)
                if self._has_tasks(part.job(0)):
                    yield part
                    break

    def job(self, part: SuitePart, seed: int) -> Job:
        """Return the part's job for `seed`, with the seed replaced by one whose task has the required kinds."""
        return Job(part.env, part.job(seed).fitting_seed(self._env), part.options, part=part.name)

    def _has_tasks(self, job: Job) -> bool:
        """Try to generate a task with a job's options, and return whether that has worked."""
        try:
            self._env.generate(job.fitting_seed(self._env), job.reset_options)
        except ValueError:
            return False
        return True

    def _size_options(self) -> list[str]:
        """Return the names of the environment's own whole-number options."""
        return [
            name
            for name, schema in self._env.options_type.model_json_schema()["properties"].items()
            if name not in Options.model_fields
            and any(choice.get("type") == "integer" for choice in schema.get("anyOf", [schema]))
        ]

    def _usual_sizes(self) -> dict[str, list[int]]:
        """Return up to three small values of each size option that the part leaves open.

        An option's bounds may depend on other options, so they are found by generating tasks.
        """
        sizes = {}
        for name in (name for name in self._size_options() if name not in self._part.options):
            least = next((value for value in _ROUND_NUMBERS if self.draw(0, (name, value))), 0)
            values = [least * times for times in _MULTIPLES_OF_THE_MINIMUM if self.draw(0, (name, least * times))]
            if least and len(values) > 1:
                sizes[name] = values
        return sizes

    def _chosen_sizes(self, sizes: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
        """Check the sizes that the user gave, and return each option's values in order."""
        for name, values in sizes.items():
            if name not in self._size_options():
                raise unknown_name("size", name, self._size_options())
            for value in values:
                self._env.generate(0, {**self._part.job(0).reset_options, name: value})
        return {name: sorted(set(values)) for name, values in sizes.items()}
