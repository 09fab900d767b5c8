"""`TaskSource`, the part of an environment that turns options and seeds into tasks, and starts nothing."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic

from pydantic import ValidationError

from netarena_gym.core import plugins
from netarena_gym.core.catalog import Catalog, KindSummary
from netarena_gym.core.errors import NoTaskFitsError
from netarena_gym.core.inputs import RefusedInputError, check_data, check_json
from netarena_gym.core.limits import TASK_JSON_CHARACTERS
from netarena_gym.core.options import OptionsT, check_options, unknown_name, validated
from netarena_gym.core.text import one_line
from netarena_gym.core.world import TaskT


class TaskSource(ABC, Generic[TaskT, OptionsT]):
    """An environment's options, its kinds, and the tasks that it generates or is given.

    Args:
        options: the fields of `options_type`.
    """

    task_type: type[TaskT]
    options_type: type[OptionsT]
    catalog: ClassVar[Catalog[Any]]

    def __init__(self, options: dict[str, Any]) -> None:
        plugins.load()
        self._given_options = options
        self.options = self.options_with({})
        if options:
            self.generate(0)  # Options that admit no task are refused now, not in the middle of a run.

    @classmethod
    def catalogue(cls) -> Mapping[str, KindSummary]:
        """Return every kind that the `kinds` option accepts, with its family and summary."""
        return cls.catalog.summaries()

    @abstractmethod
    def _candidates(self, rng: random.Random, level: int, options: OptionsT) -> Iterator[TaskT]:
        """Yield candidate tasks, sampled from `rng` alone, or none if the options admit none at this level.

        The first that falls in the wanted split is used. One in five is a test task, so offer a few hundred, and not
        endlessly many.
        """

    def generate(self, seed: int, options: Mapping[str, Any] | None = None) -> TaskT:
        """Generate the task that `reset(seed=seed, options=options)` plays, without starting anything.

        Args:
            seed: the same seed and options always give the same task.
            options: overrides of the environment's options.

        Returns:
            The task, as frozen data.

        Raises:
            ValueError: an option is unknown, or no task fits the options.
        """
        chosen = self.options_with(options or {})
        rng = random.Random(f"{chosen.split} {seed}")
        for level in rng.sample(chosen.level, len(chosen.level)):
            for task in self._candidates(rng, level, chosen):
                if task.split == chosen.split:
                    return task
        given = ", ".join(f"{name}={value!r}" for name, value in {**self._given_options, **(options or {})}.items())
        raise NoTaskFitsError(f"no task fits the options {given}; allow other levels, kinds or sizes")

    def options_with(self, overrides: Mapping[str, Any]) -> OptionsT:
        """Validate the options of an episode.

        Args:
            overrides: what `reset(options=...)` would be given.

        Returns:
            The environment's own options, with the overrides laid over them.
        """
        if "reward" in overrides:
            raise ValueError("the option 'reward' cannot be set for one episode; give it to gym.make()")
        check_options(given := {**self._given_options, **overrides})
        options = validated(self.options_type, given)
        catalogue = self.catalogue() if options.kinds else {}
        for kind in options.kinds or ():
            if kind not in catalogue:
                raise unknown_name("kinds entry", kind, catalogue)
        return options

    def _read_task(self, task: object) -> TaskT:
        """Validate a task that was given to `reset()` as an object, a dict or JSON."""
        try:
            if isinstance(task, str | bytes):
                check_json(task, TASK_JSON_CHARACTERS)
                return self.task_type.model_validate_json(task)
            check_data(task)
            return self.task_type.model_validate(task)
        except RefusedInputError as error:
            raise ValueError(f"option 'task' is {error}") from None
        except ValidationError as error:
            problem = error.errors()[0]
            place = one_line(".".join(map(str, problem["loc"]))[:200]) or "task"
            raise ValueError(f"option 'task' is not a {self.task_type.__name__}: {place}: {problem['msg']}") from None
