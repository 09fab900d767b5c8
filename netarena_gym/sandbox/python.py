"""Running untrusted Python, in namespaces where the host allows them and under Landlock where it does not."""

import contextlib
import importlib.util
import os
import socket
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.sandbox import host, linux
from netarena_gym.sandbox.root import Root
from netarena_gym.sandbox.worker import Worker

_NOT_STANDARD_LIBRARY = {"site-packages", "dist-packages", "test", "sitecustomize.py"}


@dataclass(frozen=True)
class PythonResult:
    """The result of one run of untrusted Python. That code wrote both `output` and `reply`, so trust neither."""

    output: bytes
    reply: bytes
    status: int | None
    """The exit code, negative for a signal, or None if its time ran out."""
    seconds: float
    """Its own time, without stalls of the host."""


class PythonSandbox:
    """Runs untrusted Python: it starts a `ForkServer` in a worker, and sends it requests.

    Args:
        service: the `ForkServer` subclass, as `"module:Class"`.
        packages: the packages that the code may import. It can read these and the standard library, and no other file.
    """

    def __init__(self, service: str, packages: Sequence[str]) -> None:
        host.require_linux()
        library = sysconfig.get_path("stdlib")
        search_path = [library, *(path for path in sys.path if path.endswith("lib-dynload") and os.path.isdir(path))]
        entries = [os.path.join(library, name) for name in os.listdir(library) if name not in _NOT_STANDARD_LIBRARY]
        readable = [*filter(os.path.exists, entries), *search_path[1:], *map(_folder_of, packages)]
        self._fd_socket, theirs = socket.socketpair()

        def start(root: Root | None) -> Worker:
            """Start the worker, in namespaces with this root or, if it is None, without them."""
            config = {"fd_socket": theirs.fileno(), "search_path": search_path, "readable": readable}
            return Worker(service, root, {**config, "namespaced": root is not None}, pass_fds=[theirs.fileno()])

        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self._fd_socket)
            try:
                self._worker = start(Root(mounts={path: path for path in readable}))
            except SetupError as first:
                try:
                    self._worker = start(None)
                except SetupError as second:
                    raise SetupError(str(first) if str(first) == str(second) else f"{first}\n{second}") from None
            on_failure.pop_all()

    def call(self, method: str, /, **arguments: Any) -> Any:
        """Call a method of the fork server itself. Every later child can read `arguments`, so send no secret."""
        return self._worker.call(method, **arguments)

    def run(self, request: bytes, seconds: float) -> PythonResult:
        """Have a fresh child handle `request`. Whatever the child does, this returns, and the child is gone."""
        with contextlib.ExitStack() as stack:
            files = [
                stack.enter_context(open(linux.memfd_create(name), "r+b")) for name in ("request", "output", "reply")
            ]
            files[0].write(request)
            files[0].flush()
            try:
                socket.send_fds(self._fd_socket, [b"."], [file.fileno() for file in files], socket.MSG_NOSIGNAL)
            except OSError as error:
                raise EmulatorError(f"the Python sandbox has died ({error}); call reset()") from None
            status, elapsed = self._worker.call("run", seconds=seconds)
            output, reply = (os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0) for file in files[1:])
        return PythonResult(output, reply, status, elapsed)

    def close(self) -> None:
        self._worker.close()
        self._fd_socket.close()


def _folder_of(package: str) -> str:
    """Return the folder in which a package is installed."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise SetupError(f"The package {package} is missing. Fix: pip install {package}")
    return os.path.dirname(spec.origin)
