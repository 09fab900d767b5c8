"""Jobs, and the pool of worker threads that plays several at once.

Each worker is a thread with environments of its own, and is no sandbox worker. The agent stays in this process, so any
object can be one. In a long run the environments are spread over `Processes`.
"""

import contextlib
import json
import queue
import threading
import time
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium as gym

from netarena_gym.agents.base import Agent, EndpointError
from netarena_gym.agents.scripted import ScriptedAgent
from netarena_gym.agents.turns import start_episode
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.episode import Episode, Recording, encodable, total, unwrap
from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.task import Frozen
from netarena_gym.remote.processes import Processes, maker

_SEED_STRIDE = 2**32
_DRAWS_FOR_REQUIRED_KINDS = 200
_SHUTDOWN_SECONDS = 2.0
_EPISODES_WORTH_A_PROCESS = 32  # One takes most of a second to start.


@dataclass(frozen=True)
class Job:
    """One episode to play. Its outcome depends on this and on the agent, never on what ran before or beside it.

    Attributes:
        env: a command-line name or a Gymnasium ID.
        seed: the task's seed.
        options: the environment's options, which may include `reward`.
        index: the task's number in its run. It is copied to the result, as are `repeat` and `part`.
        repeat: which play of that task this is, from 0. It seeds the agent's random choices.
        part: the name of the suite's part that the task comes from.
        require: kinds that the task must have together. Seeds that follow from `seed` are tried until one does.
    """

    env: str
    seed: int
    options: Mapping[str, Any] = field(default_factory=dict)
    index: int = 0
    repeat: int = 0
    part: str = ""
    require: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "snapshot" in self.options:
            raise ValueError("a run plays whole episodes, so it takes no option 'snapshot': give that to reset()")

    @property
    def key(self) -> tuple[int, int]:
        """The `index` and the `repeat`, which identify the job within its run."""
        return self.index, self.repeat

    @property
    def reset_options(self) -> dict[str, Any]:
        """The options to give to `reset()`: all but `reward`, which is given when the environment is made."""
        return {name: value for name, value in self.options.items() if name != "reward"}

    def fitting_seed(self, env: NetArenaEnv[Any, Any]) -> int:
        """Find the seed that the job is really played from.

        Args:
            env: the unwrapped environment, which generates the candidate tasks.

        Returns:
            The first seed, of a fixed sequence from `seed`, whose task has all the kinds in `require`.
        """
        if not self.require:
            return self.seed
        for seed in range(self.seed, self.seed + _DRAWS_FOR_REQUIRED_KINDS * _SEED_STRIDE, _SEED_STRIDE):
            if set(self.require) <= set(env.generate(seed, self.reset_options).kinds):
                return seed
        raise ValueError(f"no task has {' and '.join(self.require)} together; narrow 'kinds', or allow other levels")


class Failure(Frozen):
    """The record of a try at a job that has no score, through no fault of the agent's.

    Attributes:
        format_version: the version of this record's format.
        index: the job's `index`.
        repeat: the job's `repeat`.
        source: what failed: the emulator, or the model's endpoint.
        message: the error's text.
        cost: the price in dollars of the replies before the failure, or `None` if none has a price.
    """

    format_version: Literal[1] = 1
    index: int
    repeat: int
    source: Literal["emulator", "endpoint"]
    message: str
    cost: float | None = None


class Environments(contextlib.ExitStack):
    """One thread's open environments, which are closed together.

    One environment serves all the jobs that have its name and reward weights, since other options are given at reset.

    Args:
        server: the address of a `netarena serve` that runs them, or `None` to run them here.
        processes: those of which one runs them, if no server does. By default, it is this one.
    """

    def __init__(self, server: str | None = None, processes: Processes | None = None) -> None:
        super().__init__()
        self._make = self.enter_context(maker(server, processes))
        self._made: dict[str, gym.Env[str, str]] = {}

    def get(self, name: str, options: Mapping[str, Any]) -> gym.Env[str, str]:
        """Return the environment for `name` and the reward weights in `options`, making it on first use."""
        weights = {"reward": options["reward"]} if "reward" in options else {}
        key = json.dumps([name, weights], sort_keys=True, default=str)
        if key not in self._made:
            self._made[key] = self.enter_context(self._make(name, **weights))
        return self._made[key]


class _StoppedError(Exception):
    """The pool was closed in the middle of an episode."""


def play(job: Job, agent: Agent, environments: Environments, stop: threading.Event | None = None) -> Episode | Failure:
    """Play one job to its end, and return its episode, or a `Failure` if the emulator or the endpoint failed.

    Setting `stop` abandons the episode before its next step.
    """
    costs: list[float | None] = []
    try:
        env = environments.get(job.env, job.options)
        recording = Recording(env, job.fitting_seed(unwrap(env)), job.reset_options)
        player = start_episode(agent, env, job.repeat)
        while not recording.over:
            if stop is not None and stop.is_set():
                raise _StoppedError
            asked = time.perf_counter()
            reply = player(recording.observation)
            costs.append(reply.cost)
            recording.step(reply, agent_seconds=time.perf_counter() - asked)
        return recording.episode(index=job.index, repeat=job.repeat, part=job.part, agent=agent.identity()["name"])
    except (EmulatorError, EndpointError) as error:
        source: Literal["emulator", "endpoint"] = "emulator" if isinstance(error, EmulatorError) else "endpoint"
        return Failure(
            index=job.index, repeat=job.repeat, source=source, message=encodable(str(error)), cost=total(costs)
        )


class Pool:
    """Worker threads that play jobs, and keep their environments open from one call of `play()` to the next.

    After an error, it must be closed and not used again.

    Args:
        agent: the agent that plays every job.
        workers: how many jobs run at once. By default, the agent's own number.
        server: the address of a `netarena serve`, whose environments are played in place of local ones.
        episodes: about how many jobs there will be.
    """

    max_workers = 256

    def __init__(self, agent: Agent, workers: int | None = None, server: str | None = None, episodes: int = 0) -> None:
        self._agent, self._server = agent, server
        # A user's script is handed the environment, and may use any part of it.
        needs_local = isinstance(agent, ScriptedAgent) and not type(agent).__module__.startswith("netarena_gym.")
        self._processes = None if needs_local or episodes < _EPISODES_WORTH_A_PROCESS else Processes()
        self.workers = agent.workers if workers is None else workers
        if not 1 <= self.workers <= self.max_workers:
            raise ValueError(f"workers must be from 1 to {self.max_workers}, not {self.workers}")
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[Job, Episode | Failure | BaseException]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()

    def play(self, jobs: Iterable[Job], attempts: int = 2) -> Generator[Episode | Failure]:
        """Yield each job's result as soon as it is there. A job has `attempts` tries, and each failure is yielded."""
        waiting = iter(jobs)
        failures: dict[int, int] = {}  # The failed tries of each job in progress, by its id().
        while True:
            while len(failures) < self.workers and (job := next(waiting, None)) is not None:
                job = Job(**vars(job))  # A copy with its own id(), since a caller may list one object twice.
                failures[id(job)] = 0
                self._submit(job, busy=len(failures))
            if not failures:
                return
            job, result = self._take()
            if isinstance(result, BaseException):
                raise result
            failures[id(job)] += 1
            if isinstance(result, Failure) and failures[id(job)] < attempts:
                self._submit(job, busy=len(failures))
            else:
                del failures[id(job)]
            yield result

    def close(self) -> None:
        """Stop the workers, and give them a moment to close their environments.

        A worker that still waits for its model is not waited for: it closes its environments when that returns.
        """
        self._stop.set()
        for _ in self._threads:
            self._jobs.put(None)
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while self._threads:
            self._threads.pop().join(max(0.0, deadline - time.monotonic()))

    def _submit(self, job: Job, busy: int) -> None:
        """Start playing a job. `busy` is how many are in progress with it, and so how many threads are needed."""
        if len(self._threads) < busy:
            self._threads.append(threading.Thread(target=self._work, name="netarena-worker", daemon=True))
            self._threads[-1].start()
        self._jobs.put(job)

    def _take(self) -> tuple[Job, Episode | Failure | BaseException]:
        """Wait until a job ends, and return it with its result or its error."""
        return self._results.get()

    def _work(self) -> None:
        """Play jobs from the queue until the pool is closed. This is a worker thread's loop."""
        with Environments(self._server, self._processes) as environments:
            while (job := self._jobs.get()) is not None and not self._stop.is_set():
                try:
                    self._results.put((job, play(job, self._agent, environments, self._stop)))
                except BaseException as error:
                    self._results.put((job, error))
