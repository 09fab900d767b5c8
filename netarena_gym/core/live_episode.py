"""The state of the episode that an environment is playing, with the steps that have led to it."""

import functools
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from netarena_gym.core.checks import Verdict
from netarena_gym.core.episode_snapshot import EpisodeSnapshot
from netarena_gym.core.limits import ACTION_BYTES, SNAPSHOT_STEPS
from netarena_gym.core.reward import Tally
from netarena_gym.core.step import Effect
from netarena_gym.core.strict import StrictRules
from netarena_gym.core.world import TaskT


class PlayedStep(NamedTuple):
    """One step as a snapshot keeps it: the action, the observation, and the episode's counts after it."""

    action: str
    observation: str
    counts: dict[str, int]


@dataclass
class LiveEpisode(Generic[TaskT]):
    """The state of the episode in progress."""

    task: TaskT
    task_id: str
    max_steps: int
    is_strict: bool
    verdict: Verdict
    tally: Tally
    strict: StrictRules | None
    steps: int = 0
    wasted: int = 0
    effects: tuple[Effect, ...] = ()
    brief: str = ""
    played: list[PlayedStep] = field(default_factory=list)
    """The steps so far, as many as a snapshot holds."""
    replaying: EpisodeSnapshot | None = None
    """The snapshot that the episode continues, until its last step has been played again."""

    @functools.cached_property
    def task_json(self) -> str:
        """The task's JSON, which all of the episode's snapshots share."""
        return self.task.model_dump_json()

    @property
    def terminated(self) -> bool:
        """Whether the task is solved, or the agent has submitted."""
        return self.verdict.submitted or self.tally.is_success

    @property
    def truncated(self) -> bool:
        """Whether the episode has used all its steps without terminating."""
        return not self.terminated and self.steps >= self.max_steps

    def count_step(self, readable: bool) -> tuple[str, ...]:
        """Add the step that has left `effects` and `verdict` to the totals, and return its violations."""
        violations = tuple(dict.fromkeys(line for effect in self.effects for line in effect.violations))
        self.steps += 1
        self.tally = self.tally.after(
            self.verdict,
            commands=sum(effect.commands for effect in self.effects) if readable else 1,
            reads=sum(effect.commands for effect in self.effects if effect.only_reads),
            unsafe=bool(violations),
            readable=readable,
            seconds=sum(effect.seconds for effect in self.effects),
        )
        return violations

    def keep_step(self, action: str, observation: str) -> None:
        """Keep the step that was just counted, for snapshots."""
        if self.steps <= SNAPSHOT_STEPS:
            self.played.append(PlayedStep(action[: ACTION_BYTES + 1], observation, self.counts()))

    def counts(self) -> dict[str, int]:
        """Return the numbers that later rewards depend on, which a replay must arrive at after each step."""
        return {
            "commands": self.tally.commands,
            "reads": self.tally.reads,
            "unreadable_actions": self.tally.unreadable_actions,
            "unsafe_steps": self.tally.unsafe_steps,
            "wasted_writes": self.wasted,
            "changes": self.verdict.changes,
            "failing_checks": len(self.verdict.failing),
            "causes": len(self.verdict.causes),
        }

    def strict_status(self) -> list[str]:
        """Return the lines that strict grading adds after a step that writes and does not end the episode."""
        if self.strict and not self.terminated and any(effect.changed or effect.wasted for effect in self.effects):
            return self.strict.status(self.verdict, self.wasted)
        return []

    def info(
        self, terms: dict[str, float], valid_action: bool = True, violations: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """Return the `info` dict of a reset or a step, whose reward is made of `terms`."""
        return {
            "is_success": self.tally.is_success,
            "is_safe": not self.tally.unsafe_steps,
            "is_cause_fixed": not self.verdict.causes,
            "changes": self.verdict.changes,
            "valid_action": valid_action,
            "commands": self.tally.commands,
            "level": self.task.level,
            "task_id": self.task_id,
            "violations": violations,
            "reward_terms": terms,
            **({} if self.tally.diagnosis is None else {"diagnosis": self.tally.diagnosis}),
        }
