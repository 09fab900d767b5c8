"""Playing jobs on an existing Ray cluster.

Each job runs as one remote call, which Ray calls a task. Ray places it, runs it again if its worker or node is lost,
and gives its result once.
"""

import contextlib
import functools
import logging
import pickle
import socket
import traceback
from typing import Any
from urllib.parse import urlsplit

from netarena_gym.agents.base import Agent
from netarena_gym.agents.local import TransformersAgent
from netarena_gym.core import plugins
from netarena_gym.core.episode import Episode
from netarena_gym.core.errors import SetupError
from netarena_gym.core.extras import require_extra
from netarena_gym.core.text import clip
from netarena_gym.evaluation.pool import Environments, Failure, Job, Pool, play

require_extra("ray", "ray")

import ray  # noqa: E402
from ray import cloudpickle, exceptions  # noqa: E402

_RETRIES = 5  # Not endless: the job itself may be what kills its worker.
_CONNECT_SECONDS = 10.0


class RayPool(Pool):
    """A pool that plays jobs in the worker processes of a Ray cluster.

    If this process has joined a cluster already, that one is used, and stays joined.

    Args:
        agent: the agent, which is pickled and sent to the workers.
        address: the cluster's `HOST:PORT`, or `auto`.
        workers: how many jobs run at once. By default, one more than the cluster has CPUs.
        server: the address of a `netarena serve`, whose environments the workers play in place of their own.
    """

    max_workers = 100_000

    def __init__(self, agent: Agent, address: str, workers: int | None = None, server: str | None = None) -> None:
        super().__init__(agent, workers, server)
        packed, variables = _packed(agent), plugins.for_other_processes()
        self._running: dict[Any, Job] = {}
        self._joined = not ray.is_initialized()
        if self._joined:
            _join(address)
        self._follows_cluster = workers is None
        self._resize()
        self._packed_agent = ray.put(packed)
        runtime = {"runtime_env": {"env_vars": variables}} if variables else {}
        self._task = ray.remote(num_cpus=1, max_retries=_RETRIES, **runtime)(_play_here)

    def close(self) -> None:
        """Cancel the jobs in progress, and leave the cluster if this pool joined it."""
        while self._running:
            with contextlib.suppress(exceptions.RayError):
                ray.cancel(self._running.popitem()[0])
        if self._joined:
            self._joined = False
            ray.shutdown()

    def _submit(self, job: Job, busy: int) -> None:
        """Start a job as a Ray task.

        `busy`, the number of jobs in progress, is not used: only a pool of threads has to grow with it.
        """
        self._running[self._task.remote(job, self._packed_agent, self._server)] = job

    def _take(self) -> tuple[Job, Episode | Failure | BaseException]:
        """Wait until any job ends, and return it with its episode, its failure, or the error to raise."""
        (ended,), _ = ray.wait(list(self._running))
        job = self._running.pop(ended)
        self._resize()
        try:
            return job, ray.get(ended)
        except exceptions.RayTaskError as error:
            cause = str(error.cause).strip().splitlines()[-1:]
            advice = "Install the same version of netarena-gym on every node"
            return job, SetupError(f"a Ray worker cannot run the episode ({''.join(cause)}). {advice}")
        except exceptions.RayError as error:
            message = f"Ray lost the episode: {' '.join(clip(str(error), 500).split())}"
            return job, Failure(index=job.index, repeat=job.repeat, source="emulator", message=message)

    def _resize(self) -> None:
        """Set the number of jobs in progress to one more than the cluster has CPUs, unless the user has set it.

        With the extra job an autoscaler sees demand, and a cluster with no CPU can grow.
        """
        if self._follows_cluster:
            self.workers = int(ray.cluster_resources().get("CPU", 0)) + 1


def _join(address: str) -> None:
    """Connect this process to the cluster at `address`, or raise a `SetupError`."""
    if address != "auto":
        _require_listener(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ImportError, exceptions.RayError) as error:
        raise SetupError(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from None


def _require_listener(address: str) -> None:
    """Raise unless `address` is a host and a port at which something accepts connections.

    Ray would try a wrong address for minutes, and would start a new cluster for the address `local`.
    """
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.scheme not in ("", "ray"):
        raise ValueError(f"{address!r} is not a Ray address: give auto or HOST:PORT")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise SetupError(f"no Ray cluster answers at {address} ({error}). Start one with `ray start --head`") from None


def _packed(agent: Agent) -> bytes:
    """Pickle an agent for Ray's workers, or say why it cannot be sent to them."""
    name = agent.identity()["name"]
    if isinstance(agent, TransformersAgent):
        raise ValueError(f"each of Ray's workers would need a copy of {name}: serve the model, and use openai:MODEL")
    try:
        return bytes(cloudpickle.dumps(agent))
    except (TypeError, AttributeError, pickle.PicklingError) as error:
        raise ValueError(f"the agent {name} cannot be sent to Ray's workers: {error}") from None


# What follows runs in Ray's worker processes, which keep the agent and the environments from one job to the next.


def _play_here(job: Job, agent: bytes, server: str | None) -> Episode | Failure | Exception:
    """Play one job in a Ray worker. An error is returned, not raised, so that whatever Ray raises is about Ray."""
    try:
        return play(job, _unpacked(agent), _environments(server))
    except SetupError as error:
        return SetupError(f"on the Ray node {socket.gethostname()}: {error}")
    except Exception as error:
        error.add_note(f"In a Ray worker:\n{traceback.format_exc()}")
        return error


@functools.lru_cache(maxsize=1)
def _unpacked(agent: bytes) -> Agent:
    """Unpickle the agent, once in each worker."""
    plugins.load()
    try:
        unpacked: Agent = pickle.loads(agent)
    except (ImportError, AttributeError) as error:
        raise SetupError(f"the agent cannot be loaded ({error}). Install its module on every node") from None
    return unpacked


_environments = functools.cache(Environments)
