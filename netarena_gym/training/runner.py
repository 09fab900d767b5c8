"""Playing episodes with text for a trainer, which a failure of the emulator must not stop."""

import asyncio
import contextlib
import json
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import gymnasium as gym

from netarena_gym.agents.replies import interpret
from netarena_gym.core.episode import EpisodeState, unwrap
from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.messages import Reply
from netarena_gym.evaluation.pool import Job
from netarena_gym.remote.env import make

_FAILED = "The environment has failed, so the episode is over."
_MAX_THREADS = 256
_logger = logging.getLogger(__name__)
_T = TypeVar("_T")


class EnvPool(AbstractContextManager["EnvPool"]):
    """Environments that episodes borrow, so that few episodes wait for an emulator to start.

    It never holds more of them than there have been episodes at once, however many kinds are mixed.

    Args:
        server: the address of a `netarena serve` that runs them, or `None` to run them here.

    Attributes:
        threads: where episodes start and step, so that a group's run at once and block no event loop.
    """

    def __init__(self, server: str | None = None) -> None:
        self.threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="netarena-episode")
        self._server = server
        self._lock = threading.Lock()
        self._keys: dict[gym.Env[str, str], str] = {}
        self._idle: list[gym.Env[str, str]] = []

    def borrow(self, job: Job) -> gym.Env[str, str]:
        """Return an idle environment that suits a job, or a new one in the place of the one that was idle longest."""
        weights = {"reward": job.options["reward"]} if "reward" in job.options else {}
        key = json.dumps([job.env, weights], sort_keys=True, default=str)
        with self._lock:
            env = next((env for env in self._idle if self._keys[env] == key), self._idle[0] if self._idle else None)
            if env is not None:
                self._idle.remove(env)
                if self._keys[env] == key:
                    return env
                del self._keys[env]
        if env is not None:
            env.close()
        env = make(job.env, self._server, **weights)
        with self._lock:
            self._keys[env] = key
        return env

    def give_back(self, env: gym.Env[str, str]) -> None:
        """Make a borrowed environment idle."""
        with self._lock:
            if env in self._keys:
                self._idle.append(env)

    async def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call a blocking function in one of `threads`."""
        return await asyncio.wrap_future(self.threads.submit(function, *arguments))

    @contextlib.asynccontextmanager
    async def episode(self, job: Job) -> AsyncIterator["EpisodeRunner"]:
        """Start a job's episode, and release its environment afterwards, also when the caller is cancelled."""
        runner = EpisodeRunner(self, job)
        try:
            await self.call(runner.start)
            yield runner
        finally:
            await asyncio.shield(self.call(runner.close))

    def close(self) -> None:
        """Wait for the steps in progress, and close every environment."""
        self.threads.shutdown(cancel_futures=True)
        with self._lock:
            envs, self._keys, self._idle = list(self._keys), {}, []
        for env in envs:
            env.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class EpisodeRunner(AbstractContextManager["EpisodeRunner"]):
    """One episode on a borrowed environment, which goes back to its pool at `close()`.

    A failure of the emulator does not raise: it ends the episode, which then has no result.

    Args:
        pool: where the environment comes from.
        job: the task to play.
    """

    def __init__(self, pool: EnvPool, job: Job) -> None:
        self.job = job
        self.env: gym.Env[str, str] | None = None
        self.brief = _FAILED
        self.failure = ""
        """Why the episode is unscored, if it is."""
        self._pool = pool
        self._state: EpisodeState | None = None
        self._lock = threading.Lock()  # A cancelled caller may close the episode while a step still runs.
        self._is_closed = False

    @property
    def over(self) -> bool:
        """Whether the episode has ended or failed."""
        return self._state is None or self._state.over

    @property
    def result(self) -> dict[str, Any] | None:
        """`EpisodeState.result()` so far with each term of the reward, or `None` if the episode is unscored."""
        return None if self._state is None else {**self._state.reward_terms, **self._state.result()}

    def start(self) -> str:
        """Start the episode, and return its brief."""
        with self._lock:
            if self._is_closed:
                return self.brief
            try:
                self.env = self._pool.borrow(self.job)
                self._state = EpisodeState(self.env, self.job.fitting_seed(unwrap(self.env)), self.job.reset_options)
            except EmulatorError as error:
                return self.leave_unscored(str(error))
            self.brief = str(self._state.observation)
            return self.brief

    def step(self, action: str) -> str:
        """Take one step, and return its observation."""
        with self._lock:
            if self._state is None or self._is_closed:
                return _FAILED
            try:
                self._state.step(action)
            except EmulatorError as error:
                return self.leave_unscored(str(error))
            return str(self._state.observation)

    def answer(self, reply: Reply) -> str:
        """Take the step that a model's plain reply comes to, and return what the model is shown next.

        The reply is read as in an evaluation, so what a reply that was cut short left unfinished does not run.
        """
        move = interpret(reply, uses_tools=False)
        return move.answered_by(self.step(move.reply.text)).observation

    def leave_unscored(self, reason: str) -> str:
        """End the episode with no result, and return the observation that says so."""
        _logger.warning("An episode is left unscored: %s", reason)
        self._state, self.failure = None, reason
        return _FAILED

    def close(self) -> None:
        """Give the environment back. The result stays."""
        with self._lock:
            env, self.env, self._is_closed = self.env, None, True
        if env is not None:
            self._pool.give_back(env)

    def __exit__(self, *_: object) -> None:
        self.close()
