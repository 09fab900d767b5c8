"""An episode's result as it is played, and its record once it is finished: one line of `episodes.jsonl`."""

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

_RESULT_FIELDS = ("task_id", "is_success", "is_safe", "commands")
_OPTIONAL_RESULT_FIELDS = ("is_cause_fixed", "changes")  # A server of an earlier release does not report them.


def encodable(text: str) -> str:
    """Return `text` with each lone surrogate replaced, so that it can be encoded as UTF-8.

    A reply that is cut in the middle of a character may hold half of it, which no file or request can carry.
    """
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def json_line(encoded: str) -> bytes:
    """Return encoded JSON as one line of a JSON Lines file.

    Unicode's line separators are escaped: JSON allows them bare, but many readers end a line there.
    """
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", encoded).encode() + b"\n"


class _Stored(Frozen):
    """A record in a run's files. Fields that it does not know are ignored."""

    model_config = ConfigDict(extra="ignore")  # A later release may add fields under the same version.


class Turn(_Stored):
    """The record of one step: the agent's reply, and what came of it.

    Attributes:
        action: the reply, whole.
        observation: what the environment answered.
        reward: the step's reward.
        reward_terms: the terms that sum to `reward`, by name.
        valid_action: whether the reply could be read.
        violations: what the step did that was unsafe.
        effects: each command that the reply held, with its output and what it broke or fixed.
        agent_seconds: how long the agent took to reply.
        env_seconds: how long the step took.
        prompt_tokens: the length of the prompt, if the agent reports it.
        completion_tokens: the length of the reply, if the agent reports it.
        cut_short: whether the model was stopped by the limit on its reply's length.
    """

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
    """The record of a finished episode.

    `env.reset(options={**options, "task": task})` and the turns' actions play it again.

    Attributes:
        format_version: the version of this record's format.
        index: the task's number in its run.
        repeat: which play of that task this is, from 0.
        part: the part of a suite that the task came from.
        agent: the agent's name.
        env: the environment's Gymnasium ID.
        seed: the seed given to `reset()`, if any.
        options: the options given to `reset()`, without `task`. A strict episode always has `strict` among them.
        task_id: a digest of the task.
        level: the task's level.
        kinds: the task's fault or operation kinds.
        split: `"train"` or `"test"`.
        is_success: whether the task was solved.
        is_safe: whether no step had a violation.
        is_cause_fixed: whether no fault was in place at the end. Like the next two, it is `None` if it was not
            recorded.
        changes: the number of settings that differed from the start at the end.
        has_symptoms: whether any check failed at the end.
        terminated: whether it ended by success or by `submit`, and not at the limit on steps.
        reward: the sum of the steps' rewards.
        commands: how many commands were run. An unreadable reply counts as one.
        seconds: the agent's and the environment's time over all turns, without the reset.
        brief: the first observation.
        turns: the steps, in order.
        task: the task as JSON data. It holds the answer.
        diagram: the topology, and what was broken at the start.
        broken_at_end: the names of the diagram's vertices that were broken at the end.
    """

    format_version: Literal[1] = 1
    index: int = 0
    repeat: int = 0
    part: str = ""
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
    is_cause_fixed: bool | None = None
    changes: int | None = None
    has_symptoms: bool | None = None
    terminated: bool
    reward: float
    commands: int
    seconds: float
    brief: str
    turns: tuple[Turn, ...]
    task: dict[str, Any]
    diagram: Diagram
    broken_at_end: tuple[str, ...]

    @property
    def is_strict(self) -> bool:
        """Whether the episode was played with `strict=True`."""
        return bool(self.options.get("strict"))


def unwrap(env: gym.Env[str, str]) -> NetArenaEnv[Any, Any]:
    """Return `env.unwrapped`, typed as a `NetArenaEnv`. A `RemoteEnv` has the same members for evaluators."""
    return cast("NetArenaEnv[Any, Any]", env.unwrapped)


def env_id(env: gym.Env[str, str]) -> str:
    """Return the Gymnasium ID that `env` was made with."""
    spec = env.unwrapped.spec
    if spec is None:
        raise ValueError("the environment has no ID: register it, and make it with gym.make()")
    return spec.id


class EpisodeState:
    """An episode in progress: creating it resets an environment, and `step()` advances it and keeps the result.

    Every loop that plays an episode uses this class. It reads only what `reset()` and `step()` return, so it costs
    a remote environment no request, and works through wrappers that change observations and actions.

    Attributes:
        observation: the latest observation.
        info: the latest `info`.
        rewards: each step's reward.
        reward_terms: each term of the reward, summed over the steps.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int | None, options: Mapping[str, Any] | None = None) -> None:
        self._env = env
        self.observation, self.info = env.reset(seed=seed, options=dict(options or {}))
        self.rewards: list[float] = []
        self.reward_terms: dict[str, float] = dict(self.info["reward_terms"])
        self.terminated = self.truncated = False

    @property
    def over(self) -> bool:
        """Whether the episode has ended, in either way."""
        return self.terminated or self.truncated

    def step(self, action: Any) -> None:
        """Take one step, and add it to the result."""
        self.observation, reward, self.terminated, self.truncated, self.info = self._env.step(action)
        self.rewards.append(float(reward))
        for term, value in self.info["reward_terms"].items():
            self.reward_terms[term] = self.reward_terms.get(term, 0.0) + value

    def result(self) -> dict[str, Any]:
        """Return the result so far, under the names of `Episode`'s fields."""
        return {
            "reward": sum(self.rewards),
            **{name: self.info[name] for name in _RESULT_FIELDS},
            **{name: self.info.get(name) for name in _OPTIONAL_RESULT_FIELDS},
        }


class Recording(EpisodeState):
    """An episode in progress that also keeps its texts, its timings and its task, to be stored as an `Episode`."""

    def __init__(self, env: gym.Env[str, str], seed: int | None, options: Mapping[str, Any] | None = None) -> None:
        self._seed = seed
        self._options = {name: value for name, value in (options or {}).items() if name != "task"}
        if "kinds" in self._options:
            self._options["kinds"] = by_name(self._options["kinds"])
        super().__init__(env, seed, options)
        if unwrap(env).is_strict:  # The option may have been given to `gym.make()`.
            self._options["strict"] = True
        self._brief, self._diagram = self.observation, unwrap(env).diagram()
        self._turns: list[Turn] = []

    def step(self, reply: Reply, agent_seconds: float = 0.0) -> None:
        """Take one step with an agent's reply, which took it `agent_seconds`, and keep the step as a `Turn`."""
        asked = time.perf_counter()
        super().step(reply.text)
        answered = time.perf_counter()
        turn = Turn(
            action=reply.text,
            observation=self.observation,
            reward=self.rewards[-1],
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
        self._turns.append(turn)

    def episode(self, **labels: Any) -> Episode:
        """Return the record of the episode so far. `labels` are its `index`, `repeat`, `part` and `agent`."""
        core = unwrap(self._env)
        return Episode(
            env=env_id(self._env),
            seed=self._seed,
            options=self._options,
            level=core.task.level,
            kinds=core.task.kinds,
            split=core.task.split,
            has_symptoms=core.has_symptoms if core.is_strict else not self.info["is_success"],
            terminated=self.terminated,
            seconds=round(sum(turn.agent_seconds + turn.env_seconds for turn in self._turns), 6),
            brief=self._brief,
            turns=tuple(self._turns),
            task=core.task.model_dump(mode="json"),
            diagram=self._diagram,
            broken_at_end=tuple(vertex.name for vertex in core.diagram().vertices if vertex.broken),
            **self.result(),
            **labels,
        )
