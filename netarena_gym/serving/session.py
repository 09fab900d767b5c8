"""A client's session on the server: one NetArena environment behind OpenEnv's interface."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any

import gymnasium as gym
from openenv.core.env_server import Action, Environment, Observation, State
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import Field

from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.episode import unwrap
from netarena_gym.core.episode_snapshot import snapshot_in
from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.options import unknown_name, validated
from netarena_gym.core.task import Task
from netarena_gym.core.text import clip, printable
from netarena_gym.envs import registry
from netarena_gym.evaluation.suite import path_options
from netarena_gym.remote.processes import Processes
from netarena_gym.remote.protocol import ERRORS
from netarena_gym.serving.admission import refused_options

Env = NetArenaEnv[Any, Any]

_logger = logging.getLogger(__name__)


# An action on the wire. It has no docstring, since that would become part of the published schema.
class TextAction(Action):  # type: ignore[misc]
    text: str = Field(description="The agent's reply, with its commands written as the brief says")


# The result of a reset or a step on the wire, with no docstring for the same reason.
class TextObservation(Observation):  # type: ignore[misc]
    text: str = Field(default="", description="The brief, or what the last action printed")
    terminated: bool = False
    truncated: bool = False
    info: dict[str, Any] = Field(default_factory=dict, description="Gymnasium's info")
    answer: Any = Field(default=None, description="The answer to a reset with `ask`")


def _described(task: Task) -> dict[str, Any]:
    """Return a task as JSON data, in the form that `RemoteTask.of` reads."""
    return {"id": task.id, "split": task.split, "structure": task.structure(), "data": task.model_dump(mode="json")}


_ABOUT_THE_EPISODE: dict[str, Callable[[Env], Any]] = {
    "task": lambda env: _described(env.task),
    "solution": lambda env: env.solution(),
    "snapshot": lambda env: env.snapshot(),
    "max_steps": lambda env: env.max_steps,
    "has_symptoms": lambda env: env.has_symptoms,
    "effects": lambda env: [dataclasses.asdict(effect) for effect in env.effects],
    "report": lambda env: env.report and dataclasses.asdict(env.report),
    "diagram": lambda env: env.diagram().model_dump(mode="json"),
    "overview": lambda env: env.render(),
}
_QUESTIONS = (*_ABOUT_THE_EPISODE, "oracle_plan", "facts", "options", "draw")


class ServerSession(Environment):  # type: ignore[misc]
    """One client's session on the server: an OpenEnv environment that wraps a NetArena one.

    A `reset` with `ask` changes nothing, and answers an evaluator's question, such as for the solution. Questions
    travel in `reset` because it is the one message that OpenEnv keeps from agents. A harness may let a model fill in a
    whole action, or show it the state, so either of those could leak the answer.

    Args:
        entry: the environment's entry in the registry.
        max_bytes: the size of the largest message that the server takes, which a client may ask for.
        processes: those of which one runs the environment.
    """

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, entry: registry.Entry, max_bytes: int, processes: Processes) -> None:
        super().__init__()
        self._entry, self._max_bytes, self._processes = entry, max_bytes, processes
        self._opened = contextlib.ExitStack()
        self._env: Env | None = None
        self._made_with: dict[str, Any] = {}
        self._state = State()

    def reset(self, /, seed: Any = None, episode_id: Any = None, ask: Any = None, **options: Any) -> TextObservation:
        """Start or continue an episode; or, with `ask`, answer one of `_QUESTIONS` and leave the episode as it is."""
        with _errors_for_the_client():
            if ask is not None and ask not in _QUESTIONS:
                raise unknown_name("question", ask, _QUESTIONS)
            if ask in _ABOUT_THE_EPISODE:
                return TextObservation(answer=_ABOUT_THE_EPISODE[ask](self._current))
            if seed is not None and (type(seed) is not int or seed < 0):
                raise ValueError(f"invalid seed={seed!r}: give a whole number from 0 up")
            if ask == "oracle_plan":
                return TextObservation(answer=[each.model_dump() for each in self._current.oracle_plan(seed)])
            state = validated(State, {"episode_id": episode_id}, "argument")
            env = self._env_made_with({name: options.pop(name, None) for name in ("reward", "render_mode")})
            refused = refused_options(env.options_type)
            if names := [name for name in refused if name in options]:
                raise ValueError(
                    f"a server does not take the option {names[0]!r}, which may name a file. "
                    "Draw the task on your side and send it as 'task', as RemoteEnv does"
                )
            if ask is not None:
                return TextObservation(answer=self._answer(ask, env, seed or 0, options, refused))
            snapshot = snapshot_in(options)
            text, info = env.reset(seed=seed, options={"snapshot": snapshot} if snapshot else options)
            steps = len(snapshot.steps) if snapshot and not snapshot.stepwise else 0
            self._state = State(episode_id=state.episode_id or info["task_id"], step_count=steps)
            return TextObservation(text=text, info=info)

    def step(self, action: TextAction, timeout_s: float | None = None, **_: Any) -> TextObservation:
        """Play the action's text as one step. OpenEnv's `timeout_s` is not used: an action has its own limit."""
        with _errors_for_the_client():
            text, reward, terminated, truncated, info = self._current.step(action.text)
            self._state.step_count += 1
            ending = {"terminated": terminated, "truncated": truncated, "done": terminated or truncated}
            return TextObservation(text=text, reward=reward, info=info, **ending)

    @property
    def state(self) -> State:
        """OpenEnv's record of the episode in progress."""
        return self._state

    def get_metadata(self) -> EnvironmentMetadata:
        """Return the name, summary and version that OpenEnv's clients are shown."""
        return EnvironmentMetadata(
            name=self._entry.id, description=self._entry.summary, version=metadata.version("netarena-gym")
        )

    def close(self) -> None:
        """Close the session's environment, if it has one."""
        self._env = None
        self._opened.close()

    @property
    def _current(self) -> Env:
        """The session's environment, which its first `reset` makes."""
        if self._env is None:
            raise gym.error.ResetNeeded
        return self._env

    def _env_made_with(self, arguments: dict[str, Any]) -> Env:
        """Return the session's environment, made anew if `reward` or `render_mode` has changed.

        All other options are given at each reset, so one emulator serves the whole session.
        """
        if self._env is None or arguments != self._made_with:
            if arguments["render_mode"] not in (None, *NetArenaEnv.metadata["render_modes"]):
                raise unknown_name("render_mode", arguments["render_mode"], NetArenaEnv.metadata["render_modes"])
            with contextlib.ExitStack() as opened:
                place = opened.enter_context(self._processes.place())
                env = unwrap(opened.enter_context(place.make(self._entry.id, **arguments)))
                self.close()
                self._env, self._made_with, self._opened = env, arguments, opened.pop_all()
        return self._env

    def _answer(self, question: str, env: Env, seed: int, options: dict[str, Any], refused: list[str]) -> Any:
        """Answer a question that needs no episode.

        `draw` gives the task of a seed, `options` the validated options, and `facts` what a client needs at its start.
        """
        if question == "draw":
            return _described(env.generate(seed, options))
        if question == "options":
            if options:
                env.generate(0, options)
            return env.options_with(options).model_dump(mode="json")
        return {
            "id": self._entry.id,
            "action_format": env.action_format,
            "idle_action": env.idle_action,
            "finish_action": env.finish_action,
            "frr_version": env.frr_version,
            "is_always_strict": env.options_with({"strict": False}).strict,
            "catalogue": {name: list(kind) for name, kind in env.catalogue().items()},
            "refused_options": refused,
            "file_options": sorted(path_options(env.options_type)),
            "most_bytes": self._max_bytes,
        }


@contextlib.contextmanager
def _errors_for_the_client() -> Iterator[None]:
    """Raise any error in the block again as text that starts with its type, for the client to rebuild.

    An error of a type that is not in `ERRORS` is a fault of the server's, and is logged too.
    """
    try:
        yield
    except gym.error.ResetNeeded:
        raise RuntimeError(f"{EmulatorError.__name__}: this session has no episode: call reset()") from None
    except Exception as error:
        known = next((kind for kind in ERRORS if isinstance(error, kind)), None)
        if known is None:
            _logger.exception("A request has failed")
        message = f"{known.__name__}: {error}" if known else f"the server has failed: {error!r}"
        raise RuntimeError(clip(printable(message))) from None
