"""An episode's result as it is played, and its record once it is finished: one line of `episodes.jsonl`."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar, cast

import gymnasium as gym
from pydantic import BeforeValidator, ConfigDict

from netarena_gym.core.catalog import by_name
from netarena_gym.core.checks import GradedReport
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.messages import FunctionCall, Reply
from netarena_gym.core.options import Options
from netarena_gym.core.step import Effect
from netarena_gym.core.task import Frozen, Split
from netarena_gym.core.version import package_version

_AmountT = TypeVar("_AmountT", int, float)

_RESULT_FIELDS = ("task_id", "is_success", "is_safe", "commands")
# A server of an earlier release reports none of these, and only an environment that asks for a report has the last.
_OPTIONAL_RESULT_FIELDS = ("is_cause_fixed", "changes", "diagnosis")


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


_Text = Annotated[str, BeforeValidator(encodable)]


class StoredReply(_Stored):
    """The record of how an agent came to one reply, and what that cost.

    Its fields are those of `Reply` with the same names, and `agent_seconds`, which is how long the agent took.
    """

    agent_seconds: float
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cut_short: bool = False
    finish_reason: str | None = None
    reasoning: _Text | None = None
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    tool_calls: tuple[FunctionCall, ...] = ()
    content: _Text | None = None
    reason: _Text | None = None
    correction: _Text | None = None


class Turn(StoredReply):
    """The record of one step: the agent's reply, and what came of it.

    It also has the fields of `Reply` from `prompt_tokens` to `content`, and its `reason` and `correction`.

    Attributes:
        action: what was given to `env.step()`.
        observation: what the environment answered.
        reward: the step's reward.
        reward_terms: the terms that sum to `reward`, by name.
        valid_action: whether the reply could be read.
        violations: what the step did that was unsafe.
        effects: each command that the reply held, with its output and what it broke or fixed.
        agent_seconds: how long the agent took to reply.
        env_seconds: how long the step took.
    """

    action: _Text
    observation: str
    reward: float
    reward_terms: dict[str, float]
    valid_action: bool
    violations: tuple[str, ...]
    effects: tuple[Effect, ...]
    env_seconds: float


class Episode(_Stored):
    """The record of a finished episode.

    `env.reset(options={**options, "task": task})` and the turns' actions play it again.

    Attributes:
        format_version: the version of this record's format.
        package_version: the version of netarena-gym that played the episode, if it was recorded.
        frr_version: the version of FRR that its routers ran, if they ran any and it was recorded.
        index: the task's number in its run.
        repeat: which play of that task this is, from 0.
        part: the part of a suite that the task came from.
        agent: the agent's name.
        env: the environment's Gymnasium ID.
        seed: the seed given to `reset()`, if any.
        options: the options given to `reset()`, without `task`. They also have a `strict` or a `max_steps` that was
            given to `gym.make()`, unless that is the default.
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
        diagnosis: the score of the causes that the agent reported, from 0 to 1. Like the next, it is `None` unless the
            environment asks for a report.
        report: the agent's report beside the true answer.
        terminated: whether it ended by success, by `submit` or by a report, and not at the limit on steps.
        is_abandoned: whether the agent left it before it had ended.
        reward: the sum of the steps' rewards.
        commands: how many commands were run. An unreadable reply counts as one.
        seconds: the agent's and the environment's time over all turns, without the reset.
        brief: the first observation.
        turns: the steps, in order.
        closing_reply: the reply by which the agent ended the episode itself, as by calling `finish`. It is no step.
        dropped_parameters: the parameters that were left out of a request, because the model's server refuses them.
        task: the task as JSON data. It holds the answer.
        diagram: the topology, and what was broken at the start.
        broken_at_end: the names of the diagram's vertices that were broken at the end.
    """

    format_version: Literal[1] = 1
    package_version: str | None = None
    frr_version: str | None = None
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
    diagnosis: float | None = None
    report: GradedReport | None = None
    terminated: bool
    is_abandoned: bool = False
    reward: float
    commands: int
    seconds: float
    brief: str
    turns: tuple[Turn, ...]
    closing_reply: StoredReply | None = None
    dropped_parameters: tuple[str, ...] = ()
    task: dict[str, Any]
    diagram: Diagram
    broken_at_end: tuple[str, ...]

    @property
    def is_strict(self) -> bool:
        """Whether the episode was played with `strict=True`."""
        return bool(self.options.get("strict"))

    @property
    def replies(self) -> tuple[StoredReply, ...]:
        """All of the agent's replies: the turns, and then the closing reply if there is one."""
        return (*self.turns, self.closing_reply) if self.closing_reply else self.turns

    @property
    def cost(self) -> float | None:
        """The price of the episode in dollars, or `None` if no reply has one."""
        return total(reply.cost for reply in self.replies)


def total(amounts: Iterable[_AmountT | None]) -> _AmountT | None:
    """Return the sum of the amounts that are known, or `None` if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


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
        if (max_steps := unwrap(env).options.max_steps) != Options().max_steps:  # So may this one.
            self._options.setdefault("max_steps", max_steps)
        self._brief, self._diagram = self.observation, unwrap(env).diagram()
        self._turns: list[Turn] = []
        self._closing_reply: StoredReply | None = None
        self._dropped_parameters: set[str] = set()

    @property
    def over(self) -> bool:
        """Whether the environment or the agent has ended the episode."""
        return super().over or self._closing_reply is not None

    def step(self, reply: Reply, agent_seconds: float = 0.0) -> None:
        """Take one step with an agent's reply, which took it `agent_seconds`, and keep the step as a `Turn`.

        A reply with `ends_episode` takes no step, and is kept as the closing reply.
        """
        said = {name: getattr(reply, name) for name in StoredReply.model_fields.keys() - {"agent_seconds"}}
        said["agent_seconds"] = round(agent_seconds, 6)
        self._dropped_parameters.update(reply.dropped_parameters)
        if reply.ends_episode:
            self._closing_reply = StoredReply(**said)
            return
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
            env_seconds=round(answered - asked, 6),
            **said,
        )
        self._turns.append(turn)
        if any(
            effect.harmed for effect in turn.effects
        ):  # An outline of a large network shows more where it is harmed.
            self._diagram = self._diagram.extended_by(unwrap(self._env).diagram())

    def episode(self, **labels: Any) -> Episode:
        """Return the record of the episode so far. `labels` are further fields, such as `index` and `agent`."""
        core = unwrap(self._env)
        closing_seconds = self._closing_reply.agent_seconds if self._closing_reply else 0.0
        return Episode(
            package_version=package_version(),
            frr_version=core.frr_version,
            env=env_id(self._env),
            seed=self._seed,
            options=self._options,
            level=core.task.level,
            kinds=core.task.kinds,
            split=core.task.split,
            has_symptoms=core.has_symptoms if core.is_strict else not self.info["is_success"],
            report=core.report if "diagnosis" in self.info else None,
            terminated=self.terminated,
            seconds=round(sum(turn.agent_seconds + turn.env_seconds for turn in self._turns) + closing_seconds, 6),
            brief=self._brief,
            turns=tuple(self._turns),
            closing_reply=self._closing_reply,
            dropped_parameters=tuple(sorted(self._dropped_parameters)),
            task=core.task.model_dump(mode="json"),
            diagram=self._diagram,
            broken_at_end=tuple(vertex.name for vertex in core.diagram().vertices if vertex.broken),
            **self.result(),
            **labels,
        )
