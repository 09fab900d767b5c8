"""Spreading local environments over several processes, so that drawing, solving and grading tasks use every core.

Commands already run in each environment's own sandbox. The rest is Python, of which one process runs one thread at a
time. So some environments are made in a host process, and their caller gets a `ProcessEnv`.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from netarena_gym.core.errors import SetupError
from netarena_gym.envs import registry
from netarena_gym.remote.env import make
from netarena_gym.remote.process_env import ProcessEnv

VARIABLE = "NETARENA_PROCESSES"


class Place:
    """A process in which environments are made. This class stands for the caller's own."""

    users = 0

    def make(self, name: str, **options: Any) -> gym.Env[str, str]:
        """Make an environment, given its command-line name or its ID."""
        return registry.make(name, **options)

    def close(self) -> None:
        """End the process, if it is not the caller's. Its environments must be closed."""


class Processes:
    """The processes that one pool or server spreads its environments over: its own, and a host for each further core.

    `NETARENA_PROCESSES` sets another number. A host runs only while it has users.
    """

    def __init__(self) -> None:
        given = os.environ.get(VARIABLE, "").strip()
        if given and not (given.isdecimal() and 0 < int(given) <= 1024):
            raise SetupError(f"{VARIABLE} is {given!r}. Fix: set it to a number from 1 to 1024, or unset it")
        count = int(given or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1))
        self._places = [Place(), *(_Host() for _ in range(count - 1))]
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def place(self) -> Iterator[Place]:
        """Use the process that has the fewest users, for the length of a `with` block."""
        with self._lock:
            place = min(self._places, key=lambda each: each.users)
            place.users += 1
        try:
            yield place
        finally:
            with self._lock:
                place.users -= 1
                if not place.users:
                    place.close()


@contextlib.contextmanager
def maker(server: str | None, processes: Processes | None) -> Iterator[Callable[..., gym.Env[str, str]]]:
    """Give a function that makes environments: on `server`, or else in one of `processes`, or else in this process.

    Close them before the `with` block ends.
    """
    if server or not processes:
        yield lambda name, **options: make(name, server, **options)
    else:
        with processes.place() as place:
            yield place.make


class _Host(Place):
    """A host process, which is started for its first environment, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._owner = os.getpid()

    def make(self, name: str, **options: Any) -> gym.Env[str, str]:
        """Make an environment in the host or, if it has code that only the caller may know, in the caller."""
        spec = gym.spec(registry.environment_id(name))
        return ProcessEnv(self.connect, spec, options) if _is_built_in(spec) else super().make(name, **options)

    def connect(self) -> Connection:
        """Return a new connection, on which the host serves one environment."""
        ours, theirs = _blocking_pair()
        with self._lock, theirs:
            if self._running is None or self._owner != os.getpid() or self._running[0].poll() is not None:
                self.close()
                self._running, self._owner = _start_host(), os.getpid()
            socket.send_fds(self._running[1], [b"."], [theirs.fileno()])
        return Connection(ours.detach())

    def close(self) -> None:
        if self._running:
            (process, control), self._running = self._running, None
            control.close()
            if self._owner == os.getpid():  # A forked child must not end its parent's host.
                process.kill()
                process.wait()


def _blocking_pair() -> tuple[socket.socket, socket.socket]:
    """Return two connected sockets that block, whatever default timeout the program has set."""
    one, other = socket.socketpair()
    one.setblocking(True)
    other.setblocking(True)
    return one, other


def _start_host() -> tuple["subprocess.Popen[bytes]", socket.socket]:
    """Start a host process, and return it with the socket on which it takes connections."""
    from netarena_gym.sandbox import linux  # Only here, since a server's client needs no Linux.

    ours, theirs = _blocking_pair()
    with theirs, open(linux.pidfd_open(os.getpid()), "rb", buffering=0) as own:
        inherited = [theirs.fileno(), own.fileno()]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "netarena_gym.remote.process_host", *map(str, inherited)],
            stdin=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            pass_fds=inherited,
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
    return process, ours


def _is_built_in(spec: gym.envs.registration.EnvSpec) -> bool:
    """Return whether an environment and all its kinds are the package's own, and so the same in any process."""
    if spec.kwargs or not any((spec.id, spec.entry_point) == (e.id, e.entry_point) for e in registry.ENVIRONMENTS):
        return False
    env_type: Any = load_env_creator(str(spec.entry_point))
    return all(kind.__module__.startswith("netarena_gym.") for kind in env_type.catalog.values())
