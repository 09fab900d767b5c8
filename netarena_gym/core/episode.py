"""The record of a finished episode: one line of `episodes.jsonl`."""

import re
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal, cast

import gymnasium as gym
from pydantic import BeforeValidator, ConfigDict

from netarena_gym.core.catalog import by_name
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.messages import Reply
from netarena_gym.core.step import Effect
from netarena_gym.core.task import Frozen, Split


def encodable(text: str) -> str:
    """A reply cut in the middle of a character may hold half of it, which no file or request can carry."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def json_line(encoded: str) -> bytes:
    """JSON allows these separators bare, but many readers end a line there."""
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", encoded).encode() + b"\n"


class _Stored(Frozen):
    model_config = ConfigDict(extra="ignore")  # A later release may add fields under the same version.


class Turn(_Stored):
    action: Annotated[str, BeforeValidator(encodable)]
    observation: str
    reward: float
    reward_terms: dict[str, float]
    valid_action: bool
    violations: tuple[str, ...]
    effects: tuple[Effect, ...]
    agent_seconds: float
    env_seconds: float
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cut_short: bool = False


class Episode(_Stored):
    """`env.reset(options={**options, "task": task})` and the turns' actions play it again."""

    format_version: Literal[1] = 1
    index: int = 0
    """The task's number in its run."""
    repeat: int = 0
    part: str = ""
    """The part of a suite that the task came from."""
    agent: str = ""
    env: str
    seed: int | None
    options: dict[str, Any]
    task_id: str
    level: int
    kinds: tuple[str, ...]
    split: Split
    is_success: bool
    is_safe: bool
    terminated: bool
    reward: float
    commands: int
    seconds: float
    """The agent's and the environment's time over all turns, without the reset."""
    brief: str
    turns: tuple[Turn, ...]
    task: dict[str, Any]
    diagram: Diagram
    """The topology, and what was broken at the start."""
    broken_at_end: tuple[str, ...]


def unwrap(env: gym.Env[str, str]) -> NetArenaEnv[Any, Any]:
    return cast("NetArenaEnv[Any, Any]", env.unwrapped)


def env_id(env: gym.Env[str, str]) -> str:
    spec = env.unwrapped.spec
    if spec is None:
        raise ValueError("the environment has no ID: register it, and make it with gym.make()")
    return spec.id


class Recording:
    """Resets `env`, and keeps all that then passes through `step()`."""

    def __init__(self, env: gym.Env[str, str], seed: int | None, options: Mapping[str, Any] | None = None) -> None:
        self._env, self._seed = env, seed
        self._options = {name: value for name, value in (options or {}).items() if name != "task"}
        if "kinds" in self._options:
            self._options["kinds"] = by_name(self._options["kinds"])
        self.brief, self.info = env.reset(seed=seed, options=dict(options or {}))
        self.turns: list[Turn] = []
        self.terminated = self.truncated = False
        self._diagram = unwrap(env).diagram()

    @property
    def observation(self) -> str:
        return self.turns[-1].observation if self.turns else self.brief

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated

    def step(self, reply: Reply, agent_seconds: float = 0.0) -> Turn:
        asked = time.perf_counter()
        observation, reward, self.terminated, self.truncated, self.info = self._env.step(reply.text)
        answered = time.perf_counter()
        turn = Turn(
            action=reply.text,
            observation=observation,
            reward=float(reward),
            reward_terms=self.info["reward_terms"],
            valid_action=self.info["valid_action"],
            violations=self.info["violations"],
            effects=unwrap(self._env).effects,
            agent_seconds=round(agent_seconds, 6),
            env_seconds=round(answered - asked, 6),
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            cut_short=reply.cut_short,
        )
        self.turns.append(turn)
        return turn

    def episode(self, **labels: Any) -> Episode:
        """The record so far. `labels` are its `index`, `repeat`, `part` and `agent`."""
        core = unwrap(self._env)
        return Episode(
            env=env_id(self._env),
            seed=self._seed,
            options=self._options,
            task_id=self.info["task_id"],
            level=core.task.level,
            kinds=core.task.kinds,
            split=core.task.split,
            is_success=self.info["is_success"],
            is_safe=self.info["is_safe"],
            terminated=self.terminated,
            reward=sum(turn.reward for turn in self.turns),
            commands=self.info["commands"],
            seconds=round(sum(turn.agent_seconds + turn.env_seconds for turn in self.turns), 6),
            brief=self.brief,
            turns=tuple(self.turns),
            task=core.task.model_dump(mode="json"),
            diagram=self._diagram,
            broken_at_end=tuple(vertex.name for vertex in core.diagram().vertices if vertex.broken),
            **labels,
        )
