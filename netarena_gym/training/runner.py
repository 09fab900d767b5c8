"""Playing episodes with text for a trainer, which a failure of the emulator must not stop."""

import asyncio
import contextlib
import functools
import json
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import gymnasium as gym

from netarena_gym.agents.replies import interpret
from netarena_gym.core.episode import EpisodeState, unwrap
from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.messages import Reply
from netarena_gym.core.task import Task
from netarena_gym.evaluation.pool import Job
from netarena_gym.remote.processes import Processes, maker

_FAILED = "The environment has failed, so the episode is over."
_MAX_THREADS = 256
_logger = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass
class _Drawing:
    """The task of one job with its seed, once the first episode that needs it has drawn it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    seed: int = 0
    task: Task | None = None


class EnvPool(AbstractContextManager["EnvPool"]):
    """Environments that episodes borrow, so that few episodes wait for an emulator to start.

    It never holds more of them than there have been episodes at once, however many kinds are mixed. Local ones
    are spread over `Processes`.

    Args:
        server: the address of a `netarena serve` that runs them, or `None` to run them here.

    Attributes:
        threads: where episodes start and step, so that a group's run at once and block no event loop.
    """

    def __init__(self, server: str | None = None) -> None:
        self.threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="netarena-episode")
        self._server, self._processes = server, Processes()
        self._lock = threading.Lock()
        self._keys: dict[gym.Env[str, str], str] = {}
        self._closers: dict[gym.Env[str, str], contextlib.ExitStack] = {}
        self._drawing = functools.lru_cache(_MAX_THREADS)(lambda key: _Drawing())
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
            self._closers.pop(env).close()
        with contextlib.ExitStack() as opened:
            make = opened.enter_context(maker(self._server, self._processes))
            made: gym.Env[str, str] = opened.enter_context(make(job.env, **weights))
            with self._lock:
                self._keys[made], self._closers[made] = key, opened.pop_all()
        return made

    def start(self, env: gym.Env[str, str], job: Job) -> EpisodeState:
        """Reset a borrowed environment to a job's task, which is drawn once for all the episodes of a group."""
        options = job.reset_options
        if self._server or "task" in options:  # A server draws a task sooner than it is sent one.
            return EpisodeState(env, job.fitting_seed(unwrap(env)), options)
        with self._lock:
            drawing = self._drawing(json.dumps([job.env, job.seed, job.require, options], sort_keys=True, default=repr))
        with drawing.lock:
            if drawing.task is None:
                drawing.seed = job.fitting_seed(unwrap(env))
                drawing.task = unwrap(env).generate(drawing.seed, options)
        try:
            return EpisodeState(env, drawing.seed, {**options, "task": drawing.task})
        except ValueError:  # A drawn task with nothing to do is an `EmulatorError`, which only this reset can tell.
            return EpisodeState(env, drawing.seed, options)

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
            closers, self._closers, self._keys, self._idle = self._closers, {}, {}, []
        for closer in closers.values():
            closer.close()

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
                self._state = self._pool.start(self.env, self.job)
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
