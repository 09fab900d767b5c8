"""The oracle with settings, whose episodes are meant to be imitated."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from netarena_gym.agents.base import Agent
from netarena_gym.agents.scripted import Oracle
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.messages import Reply
from netarena_gym.core.options import validated
from netarena_gym.core.plan import PlannedAction, Reason, WrongTurn
from netarena_gym.core.reasons import Observed, with_reason
from netarena_gym.core.task import Frozen

_MAX_WRONG_TURNS = 3


class OracleSettings(Frozen):
    """The settings of the oracle. With the defaults, it plays `solution()`."""

    reasons: bool = False
    """Whether each reply says what has been seen, and what follows from it."""
    varied: bool = False
    """Whether the commands that look, and their order, differ from one episode to the next."""
    wrong_turns: float = Field(default=0.0, ge=0, le=1, allow_inf_nan=False)
    """The probability of a wrong turn before each action that has one."""


def make_oracle(**settings: Any) -> Agent:
    """Return the oracle with these fields of `OracleSettings`."""
    if foreign := [name for name in settings if name not in OracleSettings.model_fields]:
        own = ", ".join(OracleSettings.model_fields)
        raise ValueError(f"the agent oracle takes no setting but {own}, and was given {', '.join(foreign)}")
    chosen = validated(OracleSettings, settings, "setting")
    return Oracle() if chosen == OracleSettings() else Demonstrator(chosen)


class _Step(NamedTuple):
    """One reply of a demonstration, before its reason is worded."""

    action: str
    reason: Reason
    language: str = ""
    correction: str | None = None


class Demonstrator(Agent):
    """The oracle that gives reasons, varies how it looks, or takes wrong turns."""

    name = Oracle.name
    workers = Oracle.workers

    def __init__(self, settings: OracleSettings) -> None:
        self.settings = settings

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, **self.settings.model_dump(exclude_defaults=True)}

    def start(self, env: NetArenaEnv[Any, Any], rng: random.Random) -> Callable[[str], Reply]:
        """Plan the episode that `env` has been reset to, and return a function from each observation to the reply."""
        seed = rng.getrandbits(31)
        plan = env.oracle_plan(seed if self.settings.varied else None)
        steps = _steps(plan, self._wrong_turns(plan, env.max_steps - len(plan), rng))
        observed = Observed()

        def reply(observation: str) -> Reply:
            """Return the next step, with as much of its reason as the episode has borne out."""
            step, reason = next(steps, _Step(env.idle_action, ())), None
            if self.settings.reasons:
                observed.add(observation, env.effects)
                reason = observed.reason(step.reason, step.action)
            return Reply(with_reason(reason, step.action, step.language), reason=reason, correction=step.correction)

        return reply

    def _wrong_turns(self, plan: Sequence[PlannedAction], spare: int, rng: random.Random) -> dict[int, WrongTurn]:
        """Choose wrong turns that fit into the spare steps, by the number of the action that each comes before.

        No lesson is learnt twice. At most one is a write, which keeps well within any limit on wasted writes.
        """
        chosen: dict[int, WrongTurn] = {}
        for number in rng.sample(range(len(plan)), len(plan)):
            fresh = [turn for turn in plan[number].wrong_turns if not any(_alike(turn, e) for e in chosen.values())]
            if fresh and len(chosen) < min(spare, _MAX_WRONG_TURNS) and rng.random() < self.settings.wrong_turns:
                chosen[number] = rng.choice(fresh)
        return chosen


def _alike(one: WrongTurn, other: WrongTurn) -> bool:
    """Return whether two wrong turns are both writes, or end in the same lesson."""
    return (one.is_write and other.is_write) or one.lesson.parts[-1] == other.lesson.parts[-1]


def _steps(plan: Sequence[PlannedAction], wrong_turns: dict[int, WrongTurn]) -> Iterator[_Step]:
    """Yield a plan's actions with the wrong turns before them.

    A mistake has the reason of the action that it fails at, so the two differ only in their commands. The recovery
    gives that reason again, since the mistake is not trained on.
    """
    for number, planned in enumerate(plan):
        turn = wrong_turns.get(number)
        if turn and turn.is_mistake:
            yield _Step(turn.action, planned.reason, planned.language, correction=planned.action)
        elif turn:
            yield _Step(turn.action, turn.reason, planned.language)
        yield _Step(planned.action, (turn.lesson, *planned.reason) if turn else planned.reason, planned.language)
