"""Computing the figures of `summary.json` from episodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from netarena_gym.core.episode import Episode, total
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.evaluation.pool import Failure
from netarena_gym.evaluation.statistics import Estimate, pass_all, pass_at, rate_over_tasks

METRICS = ("success", "safe", "safe_success")
OPTIONAL_METRICS = ("cause_fixed", "diagnosis")
"""The metrics that not every episode records."""
METRIC_TITLES = {
    "safe_success": "safe success",
    "success": "correct",
    "safe": "safe",
    "cause_fixed": "cause fixed",
    "diagnosis": "diagnosis",
}
FAILURE_MODES = (
    "unreadable_action",
    "wrong_repair",
    "collateral_damage",
    "out_of_steps",
    "cause_left",
    "refusal",
    "content_filter",
    "output_limit",
    "gave_up",
    "abandoned",
    "wrong_report",
)
_TOKEN_COUNTS = ("prompt", "completion", "reasoning", "cached", "cache_write")


def failure_mode(episode: Episode) -> str | None:
    """Return which of `FAILURE_MODES` explains an episode, or `None` for a safe success."""
    if not episode.is_safe:
        return "collateral_damage"
    if episode.is_success:
        return None
    if episode.is_abandoned:
        return "abandoned"
    if episode.has_symptoms is False and episode.is_cause_fixed is False:
        return "cause_left"
    for reason in ("refusal", "content_filter"):
        if any(turn.finish_reason == reason for turn in episode.turns):
            return reason
    if episode.closing_reply:
        return "gave_up"
    if episode.report and episode.terminated and not episode.report.is_accepted:
        return "wrong_report" if episode.report.outcome else "gave_up"
    exhausted = [turn.finish_reason == "length" and not turn.valid_action for turn in episode.turns]
    if exhausted and (exhausted[-1] or 2 * sum(exhausted) >= len(exhausted)):
        return "output_limit"
    if 2 * sum(not turn.valid_action for turn in episode.turns) >= len(episode.turns) and not episode.terminated:
        return "unreadable_action"
    changes = [effect for turn in episode.turns for effect in turn.effects if effect.changed]
    return "wrong_repair" if episode.terminated or (changes and not changes[-1].mended) else "out_of_steps"


class Score:
    """An episode's figures without its texts, so that a run of any length fits in memory."""

    def __init__(self, episode: Episode) -> None:
        self.index = episode.index
        self.repeat = episode.repeat
        self.task_id = episode.task_id
        self.env = short_name(episode.env)
        self.part = episode.part
        self.level = episode.level
        self.kinds = tuple(sorted(set(episode.kinds)))
        self.success = episode.is_success
        self.safe = episode.is_safe
        self.safe_success = episode.is_success and episode.is_safe
        self.cause_fixed = episode.is_cause_fixed
        self.diagnosis = episode.diagnosis
        self.changes = episode.changes
        self.strict = episode.is_strict
        self.mode = failure_mode(episode)
        self.reward = episode.reward
        self.commands = episode.commands
        self.seconds = episode.seconds
        self.agent_seconds = sum(reply.agent_seconds for reply in episode.replies)
        self.prompt_tokens = total(reply.prompt_tokens for reply in episode.replies)
        self.completion_tokens = total(reply.completion_tokens for reply in episode.replies)
        self.reasoning_tokens = total(reply.reasoning_tokens for reply in episode.replies)
        self.cached_tokens = total(reply.cached_tokens for reply in episode.replies)
        self.cache_write_tokens = total(reply.cache_write_tokens for reply in episode.replies)
        self.cost = episode.cost
        self.dropped_parameters = episode.dropped_parameters
        self.package_version, self.frr_version = episode.package_version, episode.frr_version
        self.replies_cut_short = sum(turn.cut_short for turn in episode.turns)


def short_name(env_id: str) -> str:
    """Return an environment's command-line name, or its ID if it has none."""
    return next((entry.name for entry in ENVIRONMENTS if entry.id == env_id), env_id)


def percent(rate: float, digits: int = 1) -> str:
    """Format a rate as a percentage. It is never rounded to 0% or 100%, which mean none and all."""
    least = 10.0**-digits
    return f"{100 * rate if rate in (0, 1) else min(100 - least, max(least, 100 * rate)):.{digits}f}%"


def duration(seconds: float) -> str:
    """Format a duration in milliseconds or in seconds, whichever suits it."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def dollars(amount: float) -> str:
    """Format a cost, with two significant digits if it is below ten cents."""
    return f"${amount:,.{1 - math.floor(math.log10(amount)) if 0 < amount < 0.1 else 2}f}"


def grading(summary: dict[str, Any]) -> str:
    """Return a phrase that says whether a run was graded strictly: wholly, in part, or not at all."""
    strict, episodes = summary["strict_episodes"], summary["episodes"]
    if 0 < strict < episodes:
        return f"strict grading in {strict:,} of {episodes:,} episodes"
    return "strict grading" if strict else "not strict"


def summarize(results: Iterable[Episode | Failure]) -> dict[str, Any]:
    """Compute the rates, intervals, failure modes and latencies of some episodes.

    Args:
        results: what `rollout()` or `read_episodes()` yields.

    Returns:
        The figures of `summary.json`, without those that describe a run's agent and suite.
    """
    scores, failures = [], []
    for result in results:
        if isinstance(result, Failure):
            failures.append(result)
        else:
            scores.append(Score(result))
    return summary_of(scores, failures)


def summary_of(scores: Iterable[Score], failures: Sequence[Failure], **about_the_run: Any) -> dict[str, Any]:
    """Return the content of `summary.json`. `about_the_run` holds further keys, such as `agent`."""
    ordered = sorted(scores, key=lambda score: (score.index, score.repeat))
    modes = Counter(score.mode for score in ordered)
    solved = [score for score in ordered if score.safe_success]
    kinds_of = kind_names(ordered)
    return {
        **rates(ordered),
        "format_version": 1,
        **about_the_run,
        "strict_episodes": sum(score.strict for score in ordered),
        "changes": _spread([score.changes for score in ordered if score.changes is not None]),
        "mean_reward": fmean(score.reward for score in ordered) if ordered else None,
        "failure_modes": {mode: modes[mode] for mode in FAILURE_MODES},
        "errors": {source: sum(each.source == source for each in failures) for source in ("emulator", "endpoint")},
        "latency": {
            "commands": _spread([score.commands for score in ordered]),
            "commands_to_safe_success": _spread([score.commands for score in solved]),
            "seconds": _spread([score.seconds for score in ordered]),
            "seconds_to_safe_success": _spread([score.seconds for score in solved]),
            "agent_seconds": _spread([score.agent_seconds for score in ordered]),
        },
        "tokens": {
            **{name: total(getattr(score, f"{name}_tokens") for score in ordered) for name in _TOKEN_COUNTS},
            "replies_cut_short": sum(score.replies_cut_short for score in ordered),
        },
        "unscored_cost": total(failure.cost for failure in failures),
        "dropped_parameters": sorted({name for score in ordered for name in score.dropped_parameters}),
        "package_versions": sorted({score.package_version for score in ordered if score.package_version}),
        "frr_versions": sorted({score.frr_version for score in ordered if score.frr_version}),
        "pass_at_k": _passes(ordered, pass_at),
        "pass_hat_k": _passes(ordered, pass_all),
        "by_env": _breakdown(ordered, lambda score: [score.env]),
        "by_part": _breakdown(ordered, lambda score: [score.part] if score.part else []),
        "by_level": _breakdown(ordered, lambda score: [str(score.level)]),
        "by_kind": {
            kind: {**rates(group), "by_level": _breakdown(group, lambda score: [str(score.level)])}
            for kind, group in _grouped(ordered, kinds_of).items()
        },
    }


def kind_names(scores: Iterable[Score]) -> Callable[[Score], list[str]]:
    """Return a function that names an episode's kinds, as `ENV/KIND` if `scores` span several environments.

    Two environments may use one name for different kinds.
    """
    several = len({score.env for score in scores}) > 1
    return lambda score: [f"{score.env}/{kind}" if several else kind for kind in score.kinds]


def rates(scores: Sequence[Score]) -> dict[str, Any]:
    """Return the counts of episodes and tasks, each metric's rate and 95% confidence interval, and the cost.

    With no episode, the rates and intervals are `None`.
    The rate of fixed causes is over the episodes that record it, which `cause_fixed_episodes` counts. So is that of
    the diagnosis, which is a mean of scores from 0 to 1.
    """
    tasks = _tasks(scores)
    recorded = {name: [score for score in scores if getattr(score, name) is not None] for name in OPTIONAL_METRICS}
    estimates = {metric: _rate(tasks, metric) for metric in METRICS}
    estimates |= {metric: _rate(_tasks(each), metric) for metric, each in recorded.items()}
    costs = [score.cost for score in scores if score.cost is not None]
    return {
        "episodes": len(scores),
        **{f"{metric}_rate": each and each.value for metric, each in estimates.items()},
        **{f"{metric}_interval": each and [each.low, each.high] for metric, each in estimates.items()},
        "tasks": len(tasks),
        **{f"{metric}_episodes": len(each) for metric, each in recorded.items()},
        "cost": total(costs),
        "mean_cost": fmean(costs) if costs else None,
    }


def _rate(tasks: Sequence[Sequence[Score]], metric: str) -> Estimate | None:
    """Return a metric's rate and interval over episodes that are grouped by task, or `None` if there are none."""
    return rate_over_tasks([[getattr(score, metric) for score in task] for task in tasks]) if tasks else None


def _tasks(scores: Iterable[Score]) -> list[list[Score]]:
    """Group the episodes that are repeats of one task."""
    return list(_grouped(scores, lambda score: [(score.index, score.task_id)]).values())


def _grouped(scores: Iterable[Score], keys: Callable[[Score], Iterable[Any]]) -> dict[Any, list[Score]]:
    """Group the episodes by key, in the keys' order. An episode is in a group for each of its `keys`."""
    groups = defaultdict(list)
    for score in scores:
        for key in keys(score):
            groups[key].append(score)
    return dict(sorted(groups.items()))


def _breakdown(scores: Iterable[Score], keys: Callable[[Score], Iterable[str]]) -> dict[str, Any]:
    """Return the rates of each group of episodes, by its key."""
    return {key: rates(group) for key, group in _grouped(scores, keys).items()}


def _passes(scores: Sequence[Score], chance: Callable[[int, int, int], float]) -> dict[str, float]:
    """Return pass@k or pass^k for each k, by the estimator `chance`. A pass is a safe success.

    Each k is estimated from the tasks that were played at least k times.
    """
    counts = [(len(task), sum(score.safe_success for score in task)) for task in _tasks(scores)]
    most = max((tries for tries, _ in counts), default=0)
    return {
        str(k): fmean(chance(k, tries, passes) for tries, passes in counts if tries >= k) for k in range(1, most + 1)
    }


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    """Return the mean, the median, the 90th percentile and the maximum, or `None` if there are no values."""
    if not values:
        return None
    median, high = np.percentile(values, [50, 90])
    return {"mean": fmean(values), "median": float(median), "p90": float(high), "max": max(values)}
