"""Frozen sets: the tasks that a run stored, played again as they are. No generator or input file is consulted."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import SkipValidation

from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.episode import Episode, unwrap
from netarena_gym.core.files import user_path
from netarena_gym.core.options import Options, validated
from netarena_gym.evaluation.folder import EPISODES, RunFolder
from netarena_gym.evaluation.pool import Environments, Job
from netarena_gym.evaluation.stored import StoredRun, rules_of
from netarena_gym.evaluation.suite import Suite, SuitePart, as_json, is_known_name, load_suite

_FILTERS = ("level", "split")
_OVERRIDES = ("max_steps", "strict", "reward")


class _StoredTask(NamedTuple):
    """One task of a frozen set: the part that has its environment and options, its number and seed, and its data."""

    part: SuitePart
    number: int
    seed: Any  # None if the run recorded none. It is only copied to the new episodes.
    id: str
    data: dict[str, Any]


class FrozenSet(Suite):
    """A suite of the tasks that a run stored. Its `options` are the user's overrides, and its `name` is the run's."""

    tasks: SkipValidation[tuple[_StoredTask, ...]]

    def jobs(self) -> Iterator[Job]:
        """Yield a job for each repeat of each task, in order."""
        for task in self.tasks:
            for repeat in range(self.repeats):
                job = task.part.job(task.seed, task.number, repeat)
                yield dataclasses.replace(job, options={**job.options, "task": task.data})

    def configuration(self) -> dict[str, Any]:
        """Return what `run.json` says of the tasks."""
        return {"frozen": {"options": self.options}, "source": self.name, **super().configuration()}

    def verified_episodes(self, folder: RunFolder) -> Iterator[Episode]:
        """Yield the episodes of a folder that is resumed, and raise unless each is of this set's task and rules."""

        def rules(options: Mapping[str, Any]) -> dict[str, Any]:
            """Return the rules that the user left alone. `run.json` has the rest, which an environment may overrule."""
            return {name: value for name, value in rules_of(options).items() if name not in self.options}

        planned = {task.number: (task.id, rules(task.part.options)) for task in self.tasks}
        for episode in folder.recover():
            if planned.get(episode.index) != (episode.task_id, rules(episode.options)):
                raise folder.refusal([f"its task {episode.index} is not among those chosen from {self.name}"])
            yield episode


def load_target(
    target: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None,
    server: str | None,
    *,
    out: str | os.PathLike[str],
    episodes: int | None,
    repeats: int | None,
    seed: int | None,
) -> Suite:
    """Return the suite or the frozen set that `evaluate()` plays. The arguments are those of `evaluate()`."""
    path = user_path(target)
    if is_known_name(os.fspath(target)) or not (path.suffix == ".jsonl" or (path / EPISODES).is_file()):
        return load_suite(target, overrides, server).changed(episodes=episodes, repeats=repeats, seed=seed)
    run, overrides = StoredRun(target), _checked(overrides or {})
    if seed is not None:
        raise ValueError(f"the tasks of {run.name} are stored ones, so they take no seed")
    if (user_path(out) / EPISODES).resolve() == run.file.resolve():
        raise ValueError(f"the tasks come from {run.name}, so write the new run to another folder")
    tasks = _stored_tasks(run, overrides)
    size = Suite(episodes=len(tasks)).changed(episodes=episodes, repeats=repeats)
    if size.episodes > len(tasks):
        raise ValueError(f"{run.name} has only {len(tasks):,} such tasks; to play each several times, raise repeats")
    tasks = tasks[: size.episodes]
    _check_playable(run, tasks, server)
    return FrozenSet(
        name=run.name,
        description="The tasks that this run stored, as a frozen set.",
        episodes=size.episodes,
        repeats=size.repeats,
        options=overrides,
        parts=tuple({task.part.model_dump_json(): task.part for task in tasks}.values()),
        tasks=tuple(tasks),
    )


def _checked(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's options as JSON data, and refuse one that only a generator could follow."""
    allowed = (*_FILTERS, *_OVERRIDES)
    if refused := [name for name in overrides if name not in allowed]:
        raise ValueError(
            f"the option {refused[0]!r} cannot change a stored task; these can be set: {', '.join(allowed)}"
        )
    common = validated(Options, {name: value for name, value in overrides.items() if name != "reward"})
    return dict(as_json({**overrides, **common.model_dump(exclude_unset=True)}))


def _stored_tasks(run: StoredRun, overrides: dict[str, Any]) -> list[_StoredTask]:
    """Return each of a run's tasks that the filters let through, once, with the rules by which it was played.

    Tasks keep their numbers, unless two have the same, as when several environments have written to one file.
    """
    changed = {name: value for name, value in overrides.items() if name in _OVERRIDES}
    found: dict[str, _StoredTask] = {}
    for episode in run.episodes():
        level, split = episode.level, episode.split
        if level in overrides.get("level", [level]) and split == overrides.get("split", split):
            own = {name: value for name, value in episode.options.items() if name in _OVERRIDES}
            options = {"split": split, **own, **run.reward_option(episode), **changed}
            part = SuitePart(name=episode.part, env=episode.env, options=options)
            key = json.dumps([episode.env, episode.task_id, episode.seed, rules_of(options)])
            found.setdefault(key, _StoredTask(part, episode.index, episode.seed, episode.task_id, episode.task))
    if not found:
        wanted = " and ".join(f"{name} {overrides[name]}" for name in _FILTERS if name in overrides)
        raise ValueError(f"{run.name} has no task of {wanted}" if wanted else f"{run.name} has no scored episode yet")
    tasks = list(found.values())
    if len({task.number for task in tasks}) < len(tasks):
        return [task._replace(number=number) for number, task in enumerate(tasks)]
    return sorted(tasks, key=lambda task: task.number)


def _check_playable(run: StoredRun, tasks: list[_StoredTask], server: str | None) -> None:
    """Raise if a task's environment cannot be made, or if the task is no longer the one that its ID names."""
    with Environments(server) as environments:
        for task in tasks:
            try:
                env = unwrap(environments.get(task.part.env, task.part.options))
                validated(Options, rules_of(task.part.options))
                if isinstance(env, NetArenaEnv) and validated(env.task_type, task.data, "field").id != task.id:
                    raise ValueError(f"it has been changed, and its ID is no longer {task.id}")
            except ValueError as error:
                raise ValueError(f"task {task.number} of {run.name} cannot be played: {error}") from None
