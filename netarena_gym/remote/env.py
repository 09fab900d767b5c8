"""A Gymnasium environment whose world is on a server."""

from collections.abc import Mapping
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from pydantic import ConfigDict, TypeAdapter

from netarena_gym.core.catalog import KindSummary
from netarena_gym.core.checks import GradedReport
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.episode import unwrap
from netarena_gym.core.episode_snapshot import snapshot_in
from netarena_gym.core.limits import ACTION_BYTES, OBSERVATION_CHARACTERS
from netarena_gym.core.options import Options
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.spaces import UnicodeText
from netarena_gym.core.step import Effect
from netarena_gym.core.task import Split, Task
from netarena_gym.envs import registry
from netarena_gym.remote.connection import Connection, DroppedError

_EFFECTS = TypeAdapter(tuple[Effect, ...])
_REPORT: TypeAdapter[GradedReport | None] = TypeAdapter(GradedReport | None)
_CONSTRUCTOR_OPTIONS = ("reward", "render_mode")


class _AnyOptions(Options):
    """An environment's options as the server reported them. Those beyond the common `Options` are plain data."""

    model_config = ConfigDict(extra="allow")


class RemoteTask(Task):
    """A task as the server described it. Its environment's own fields are plain data."""

    model_config = ConfigDict(extra="allow")
    _id: str
    _split: Split
    _structure: object

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> "RemoteTask":
        """Make a task from the server's answer, which also holds its ID, its split and its structure."""
        task = cls.model_validate(answer["data"])
        task._id, task._split, task._structure = answer["id"], answer["split"], answer["structure"]
        return task

    @property
    def id(self) -> str:
        """The task's ID, as the server gave it."""
        return self._id

    @property
    def split(self) -> Split:
        """The task's split, as the server gave it."""
        return self._split

    def structure(self) -> object:
        """Return the outline of the task that decides its split."""
        return self._structure


class RemoteEnv(gym.Env[str, str]):
    """An environment of `netarena serve`, with the local one's options, rewards and members for evaluators.

    When the connection drops, the episode raises `EmulatorError`, and the next `reset()` connects again. A server reads
    no file for a client, so with an option such as `manifests` the task is generated here, and sent as data.

    Args:
        env: a command-line name or a Gymnasium ID.
        server: the address, as in `http://HOST:8000`. Its token, if it has one, is read from `NETARENA_TOKEN`.
        options: the environment's options, with `reward` and `render_mode`.
    """

    metadata = NetArenaEnv.metadata

    def __init__(self, env: str, server: str, **options: Any) -> None:
        self.server = server
        self.render_mode = options.get("render_mode")
        self.observation_space = UnicodeText(OBSERVATION_CHARACTERS)
        self.action_space = UnicodeText(ACTION_BYTES)
        self._fixed = {name: value for name, value in options.items() if name in _CONSTRUCTOR_OPTIONS}
        self._given_options = {name: value for name, value in options.items() if name not in _CONSTRUCTOR_OPTIONS}
        self._connection = Connection(server, env)
        self._local_env: NetArenaEnv[Any, Any] | None = None
        self._has_reset = False
        self._task: RemoteTask | None = None
        self._max_steps = 0
        self._is_strict = False
        try:
            facts = self._send_reset(ask="facts", **self._fixed)["observation"]["answer"]
            self._connection.max_bytes = facts["most_bytes"]
            self._id, self._catalogue = (
                facts["id"],
                {name: KindSummary(*kind) for name, kind in facts["catalogue"].items()},
            )
            self.action_format: str = facts["action_format"]
            self.idle_action: str = facts["idle_action"]
            self.finish_action: str | None = facts.get("finish_action")  # An earlier release's server has none.
            self.frr_version: str | None = facts.get("frr_version")
            self._is_always_strict: bool = facts.get("is_always_strict", False)
            self._refused = frozenset(facts["refused_options"])
            self.file_options = set(facts["file_options"])
            self.options = self._checked_options()
        except BaseException:
            self.close()
            raise
        arguments = {"env": env, "server": server, **options}
        self.spec = EnvSpec(self._id, "netarena_gym.wrappers:RemoteEnv", kwargs=arguments, disable_env_checker=True)

    # For evaluators, as on `NetArenaEnv`. Each is a request of its own: none of this comes with an observation.

    @property
    def task(self) -> RemoteTask:
        """The current task, fetched from the server on first use. It holds the answer: keep it from the agent."""
        self._task = self._task or RemoteTask.of(self._ask("task"))
        return self._task

    @property
    def max_steps(self) -> int:
        """The current episode's limit on steps, fetched from the server on first use."""
        self._max_steps = self._max_steps or self._ask("max_steps")
        return self._max_steps

    @property
    def is_strict(self) -> bool:
        """Whether the current episode was started with `strict=True`."""
        self._require_episode()
        return self._is_strict

    @property
    def has_symptoms(self) -> bool:
        """Whether any check fails at this step. Each read asks the server."""
        return bool(self._ask("has_symptoms"))

    @property
    def effects(self) -> tuple[Effect, ...]:
        """Each command of the last step, with its output and what it broke or fixed."""
        return _EFFECTS.validate_python(self._ask("effects"))

    @property
    def report(self) -> GradedReport | None:
        """The agent's report beside the true answer, or `None` if the environment asks for no report."""
        return _REPORT.validate_python(self._ask("report")) if self.finish_action else None

    def catalogue(self) -> Mapping[str, KindSummary]:
        """List the environment's kinds.

        Returns:
            The family and the summary of every kind that the `kinds` option accepts, by its name.
        """
        return self._catalogue

    def solution(self) -> list[str]:
        """Ask the server for the oracle's solution.

        Returns:
            Actions that inspect and then safely solve the current task from its start.
        """
        return list(self._ask("solution"))

    def oracle_plan(self, seed: int | None = None) -> list[PlannedAction]:
        """Ask the server for the solution with its reasons and possible wrong turns. It is internal."""
        self._require_episode()
        answer = self._connection.exchange("reset", {"ask": "oracle_plan", "seed": seed})["observation"]["answer"]
        return [PlannedAction.model_validate(each) for each in answer]

    def diagram(self) -> Diagram:
        """Ask the server for the current episode's diagram.

        Returns:
            The topology, and what is broken at this step.
        """
        return Diagram.model_validate(self._ask("diagram"))

    def generate(self, seed: int, options: Mapping[str, Any] | None = None) -> Task:
        """Generate a task without starting it.

        Args:
            seed: the task's seed.
            options: options that override the environment's.

        Returns:
            The task that `reset(seed=seed, options=options)` plays.
        """
        chosen = self._merged(options or {})
        if self._refused & set(chosen):
            return cast("Task", self._local().generate(seed, chosen))
        return RemoteTask.of(self._send_reset(ask="draw", seed=seed, **self._fixed, **chosen)["observation"]["answer"])

    def snapshot(self) -> dict[str, Any]:
        """Ask the server for the episode so far.

        Returns:
            Plain data, from which `reset(options={"snapshot": ...})` continues, on a server or in a local environment.
        """
        return dict(self._ask("snapshot"))

    # Gymnasium.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode on the server, connecting again if need be.

        Args:
            seed: the task's seed.
            options: this episode's options, a `task` to replay, or a `snapshot` to continue from.

        Returns:
            The brief, or the last observation of a snapshot; and `info`.
        """
        super().reset(seed=seed)
        if snapshot := snapshot_in(options):
            request, is_strict = {"snapshot": snapshot.model_dump(mode="json")}, snapshot.options.strict
        else:
            request = self._request_for(seed, options or {})
            is_strict = bool(request.get("strict"))
        self._task, self._max_steps = None, 0
        observation = self._send_reset(**{"seed": seed, **self._fixed, **request})["observation"]
        self._has_reset, self._is_strict = True, self._is_always_strict or is_strict
        return observation["text"], _info(observation)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Run the commands in a reply on the server.

        Args:
            action: the agent's reply.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.
        """
        self._require_episode()
        if not isinstance(action, str):
            raise TypeError(f"an action is a str, not {type(action).__name__}")
        # An oversized action is cut to just over the limit, so that it is still scored as unreadable. Sent whole, it
        # could end the session, and a bad episode would go unscored.
        answer = self._connection.exchange("step", {"text": action[: ACTION_BYTES + 1]})
        seen = answer["observation"]
        return seen["text"], float(answer["reward"]), seen["terminated"], seen["truncated"], _info(seen)

    def render(self) -> Any:
        """Show the topology, and what is broken.

        Returns:
            Text or an RGB array, as `render_mode` says; `None` without one.
        """
        if self.render_mode == "ansi":
            return self._ask("overview")
        return self.diagram().draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """End the session, which frees its place and its emulator on the server."""
        self._connection.close()

    def _request_for(self, seed: int | None, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the seed, the task and the options with which the server is to start a new episode."""
        overrides = {name: value for name, value in options.items() if name != "snapshot"}
        task = overrides.pop("task", None)
        chosen = self._merged(overrides)
        if task is None and seed is None:  # Drawn here, so that a new session goes on with the same sequence.
            seed = int(self.np_random.integers(2**63))
        if self._refused & set(chosen):
            task = self._local().generate(seed or 0, chosen) if task is None else task
            chosen = {name: value for name, value in chosen.items() if name not in self._refused}
        if isinstance(task, Task | bytes):
            task = task.model_dump_json() if isinstance(task, Task) else task.decode(errors="replace")
        return {"seed": seed, "task": task, **chosen}

    def _send_reset(self, **data: Any) -> dict[str, Any]:
        """Send a `reset` that needs no episode, and open a session first if there is none.

        The last session may have ended while it was idle.
        """
        if data.get("strict") is False:  # That is the default, and a server of an earlier release lacks the option.
            del data["strict"]
        try:
            return self._connection.exchange("reset", data)
        except DroppedError:
            self._connection.open()
        return self._connection.exchange("reset", data)

    def _ask(self, question: str) -> Any:
        """Send the server an evaluator's question about the current episode, and return its answer."""
        self._require_episode()
        return self._connection.exchange("reset", {"ask": question})["observation"]["answer"]

    def _require_episode(self) -> None:
        """Raise `ResetNeeded` if `reset()` has not been called."""
        if not self._has_reset:
            raise gym.error.ResetNeeded("there is no episode yet: call reset() first")

    def _merged(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the environment's options with one episode's overrides, which must be allowed for an episode."""
        for name in (*_CONSTRUCTOR_OPTIONS, "seed", "ask"):
            if name in overrides:
                raise ValueError(f"the option {name!r} cannot be set for one episode")
        return {**self._given_options, **overrides}

    def _checked_options(self) -> Options:
        """Validate the environment's options on the server or, if one is not allowed there, in a local environment."""
        chosen = self._given_options
        if self._refused & set(chosen):
            self._local_env = unwrap(registry.make(self._id, **chosen))
            return cast("Options", self._local_env.options)
        answer = self._send_reset(ask="options", **self._fixed, **chosen)["observation"]["answer"]
        return _AnyOptions.model_validate(answer)

    def _local(self) -> NetArenaEnv[Any, Any]:
        """Return a local twin of the environment. It only generates tasks, so it never starts an emulator."""
        self._local_env = self._local_env or unwrap(registry.make(self._id))
        return self._local_env


def _info(observation: Mapping[str, Any]) -> dict[str, Any]:
    """Return an observation's `info` as the local environment gives it: JSON has made its tuple a list."""
    return {**observation["info"], "violations": tuple(observation["info"]["violations"])}


def make(name: str, server: str | None = None, **options: Any) -> gym.Env[str, str]:
    """Make an environment on `server`, or in this process if that is `None`."""
    return registry.make(name, **options) if server is None else RemoteEnv(name, server, **options)


def server_of(env: gym.Env[str, str]) -> str | None:
    """Return the address of the server that `env` runs on, or `None` if it is local."""
    return env.unwrapped.server if isinstance(env.unwrapped, RemoteEnv) else None
