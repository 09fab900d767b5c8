"""Comparing runs on the tasks that they share."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from netarena_gym.evaluation.folder import read_episodes
from netarena_gym.evaluation.statistics import ALPHA, holm, paired_difference, paired_p_value, tasks_needed
from netarena_gym.evaluation.summary import METRICS, Score


class _Run:
    """A stored run's scores, grouped by task ID, with its agent's name and the values of `max_steps` that it set."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self.tasks: dict[str, list[Score]] = defaultdict(list)
        self.step_limits: set[int | None] = set()
        for episode in read_episodes(path):
            self.agent = episode.agent
            self.tasks[episode.task_id].append(Score(episode))
            self.step_limits.add(episode.options.get("max_steps"))
        if not self.tasks:
            raise ValueError(f"{self.path} has no scored episode yet")

    def rate(self, task_id: str, metric: str) -> float:
        """Return the share of a task's repeats in which `metric` holds."""
        return fmean(getattr(score, metric) for score in self.tasks[task_id])


def compare(*runs: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Compare runs, two at a time, on the tasks that both have scored.

    Args:
        runs: two or more run folders, or files of episodes.

    Returns:
        A dict for each pair of runs, which says how the second differs from the first. Each of its `success`, `safe`
        and `safe_success` has both `rates`, their `difference` and its `interval`, a `p_value`, `is_real`, and, if it
        is not, `tasks_needed`: about how many tasks would show a difference of the size seen. With more than two runs,
        the p-values allow for the number of pairs.
    """
    if len(runs) < 2:
        raise ValueError("a comparison needs at least two runs")
    pairs = list(itertools.combinations(map(_Run, runs), 2))
    results = [_compare(first, second, len(pairs)) for first, second in pairs]
    for metric in METRICS:
        for result, p_value in zip(results, holm([each[metric]["p_value"] for each in results]), strict=True):
            result[metric].update(p_value=p_value, is_real=p_value < ALPHA)
            if p_value < ALPHA:
                result[metric]["tasks_needed"] = None
    return results


def _compare(first: _Run, second: _Run, pairs: int) -> dict[str, Any]:
    """Compare two runs, with p-values that are not yet adjusted. `pairs` is how many comparisons there are in all."""
    shared = sorted(first.tasks.keys() & second.tasks.keys())
    if not shared:
        raise ValueError(
            f"{first.path} and {second.path} have no task in common; "
            "evaluate both agents with the same suite, options and seed"
        )
    result: dict[str, Any] = {
        "runs": [first.path, second.path],
        "agents": [first.agent, second.agent],
        "tasks": len(shared),
        "unpaired_tasks": [len(run.tasks) - len(shared) for run in (first, second)],
        "same_step_limit": first.step_limits == second.step_limits,
        "commands_when_both_succeed": _commands(first, second, shared),
    }
    for metric in METRICS:
        before, after = ([run.rate(task, metric) for task in shared] for run in (first, second))
        differences = [one - other for one, other in zip(after, before, strict=True)]
        estimate, needed = paired_difference(differences), tasks_needed(differences, pairs)
        result[metric] = {
            "rates": [fmean(before), fmean(after)],
            "difference": estimate.value,
            "interval": [estimate.low, estimate.high],
            "tasks_won": [sum(each < 0 for each in differences), sum(each > 0 for each in differences)],
            "p_value": paired_p_value(differences),
            "tasks_needed": needed and max(needed, len(shared) + 1),
        }
    return result


def _commands(first: _Run, second: _Run, shared: Sequence[str]) -> list[float] | None:
    """Return each run's mean number of commands on the tasks that both solved safely, or `None` if there are none.

    Other tasks are left out, or an agent that gives up early would look fast.
    """
    solved = [
        [[score.commands for score in run.tasks[task] if score.safe_success] for run in (first, second)]
        for task in shared
    ]
    both = [task for task in solved if all(task)]
    return [fmean(fmean(task[side]) for task in both) for side in (0, 1)] if both else None
