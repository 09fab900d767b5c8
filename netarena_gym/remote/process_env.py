"""`ProcessEnv`, the caller's handle on an environment in a host process."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, KeysView, Mapping, ValuesView
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.errors import EmulatorError

_DIED = "the environment's host process has died, or is another process's; call reset()"


def _with_lists(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return options with a list in place of each view, as in `kinds=catalogue.keys()`, which cannot be pickled."""
    views = KeysView, ValuesView
    return {name: list(value) if isinstance(value, views) else value for name, value in (options or {}).items()}


class ProcessEnv(gym.Env[str, str]):
    """An environment in a host process, with the public members of the local one.

    If the host dies, the episode raises `EmulatorError`, and the next `reset()` starts another.

    Args:
        connect: returns a new connection to the host.
        spec: the environment's entry in Gymnasium's registry.
        options: the arguments with which it is made.
    """

    def __init__(
        self, connect: Callable[[], Connection], spec: gym.envs.registration.EnvSpec, options: dict[str, Any]
    ) -> None:
        self.spec, self.render_mode = spec, options.get("render_mode")
        self._new_connection, self._type = connect, load_env_creator(str(spec.entry_point))
        self.metadata = NetArenaEnv.metadata
        self._owner = os.getpid()
        self._making = (spec.id,), options
        self._connection: Connection | None = None
        self._connect()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if inspect.isroutine(getattr(self._type, name, None)):
            return functools.partial(self._call, name)
        return self._call("__getattribute__", name)

    @functools.cached_property
    def task(self) -> Any:
        """The current task, which is fetched once for each episode."""
        return self._call("__getattribute__", "task")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        vars(self).pop("task", None)
        self._connect()
        return self._call("reset", seed=seed, options=_with_lists(options))

    def generate(self, seed: int, options: Mapping[str, Any] | None = None) -> Any:
        """Generate a task. Like `reset()`, it needs no episode, and so recovers from a host's death."""
        self._connect()
        return self._call("generate", seed, _with_lists(options))

    def step(self, action: str) -> Any:
        return self._call("step", action)

    def render(self) -> Any:
        return self._call("render")

    def close(self) -> None:
        with contextlib.suppress(EmulatorError):
            self._call("close")
        self._disconnect()

    def _connect(self) -> None:
        """Make the environment in the host, unless it is there."""
        # An idle host sends nothing but its end.
        if self._connection is None or self._owner != os.getpid() or self._connection.poll():
            self._disconnect()
            self._owner = os.getpid()
            try:
                self._connection = self._new_connection()
                self._call("make", *self._making[0], **self._making[1])
            except BaseException as error:
                self._disconnect()
                if isinstance(error, ConnectionError):
                    raise EmulatorError(_DIED) from None
                raise

    def _disconnect(self) -> None:
        """End the connection, at which the host closes the environment."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def _call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        """Call a method of the environment in the host, and return its result or raise its error."""
        try:
            if self._connection is None or self._owner != os.getpid():
                raise EOFError
            self._connection.send((method, arguments, options))
            result, error = self._connection.recv()
        except BaseException as failure:
            self._disconnect()  # Also on Ctrl-C: the answer would otherwise be taken for the next call's.
            if isinstance(failure, EOFError | OSError):
                raise EmulatorError(_DIED) from None
            raise
        if error:
            raise error
        return result
