"""A long-lived, confined process that an environment calls like an object."""

import dataclasses
import os
import socket
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.sandbox import host, linux
from netarena_gym.sandbox.channel import Channel
from netarena_gym.sandbox.root import Root

_BOOT = str(Path(__file__).with_name("boot.py"))
_TIMEOUT_SECONDS = 300.0


class Worker:
    """A process that creates `service(**arguments)`, and whose methods are called with JSON data.

    The service is root of its own user, mount, network, PID, IPC and UTS namespaces, and sees only the files of `root`.
    Its module is imported before that, so it must import all that it needs at the top, and start no thread.

    Between calls, the service's `idle()`, if it has one, is called for as long as it returns true. Keep it brief.

    Args:
        service: the class, as `"module:Class"`.
        root: its file system. With None there are no namespaces, and the service must confine untrusted code by other
            means.
        arguments: the keyword arguments of the class.
        pass_fds: file descriptors that the service inherits, under the same numbers.
    """

    def __init__(
        self,
        service: str,
        root: Root | None,
        arguments: Mapping[str, Any] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        host.require_linux()
        if root is not None:
            host.require_recent_kernel()
            host.require_descriptors()
        inherited = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
        ours, theirs = socket.socketpair()
        own_pidfd = linux.pidfd_open(os.getpid())
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-s", "-P", "-S", "-X", "utf8", _BOOT, str(theirs.fileno()), str(own_pidfd)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PYTHONHASHSEED": "0", **inherited},
                pass_fds=[theirs.fileno(), own_pidfd, *pass_fds],
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        finally:
            theirs.close()
            os.close(own_pidfd)
        self._channel = Channel(ours)
        self.timeout = _TIMEOUT_SECONDS
        """How long a call may take before the worker counts as hung."""
        self._owner = os.getpid()
        self._finalizer = weakref.finalize(self, _end, self._supervisor, ours, self._owner)
        config = {
            "service": service,
            "arguments": arguments or {},
            "root": root and dataclasses.asdict(root),
            "path": [os.path.abspath(entry) for entry in sys.path],
        }
        if self._exchange(config) == "unshared":
            self._map_identity()
            self._exchange("mapped")

    @property
    def pid(self) -> int:
        """The process ID of the supervisor, which is outside the worker's PID namespace and above all in it."""
        return self._supervisor.pid

    def call(self, method: str, /, **arguments: Any) -> Any:
        """Call a method of the service, and return its result.

        If the service fails, hangs or has died, the worker is closed and `EmulatorError` is raised. A forked
        child gets that error too, and the worker goes on serving its parent.
        """
        if self._owner != os.getpid():
            raise EmulatorError("the emulator's worker is another process's; call reset()")
        return self._exchange([method, arguments])

    def close(self) -> None:
        """End every process of the worker, and wait until they are gone."""
        self._finalizer()

    def _map_identity(self) -> None:
        """Map root of the worker's user namespace to an unprivileged user of the host."""
        try:
            user, group = host.sandbox_identity()
            for name, text in [("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")]:
                Path(f"/proc/{self.pid}/{name}").write_text(text)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise host.namespaces_refused(f"mapping the user: {error.strerror}") from None
            raise

    def _exchange(self, message: object) -> Any:
        """Send a message and return the result in the reply. On any failure, close the worker and raise."""
        try:
            self._channel.socket.settimeout(self.timeout)
            self._channel.send(message)
            reply = self._channel.receive()
        except BaseException as error:
            self.close()  # Also on Ctrl-C: the reply would otherwise answer the next call.
            if isinstance(error, OSError | EOFError):
                raise EmulatorError(f"the emulator's worker has died or hangs ({error}); call reset()") from None
            raise
        if "result" in reply:
            return reply["result"]
        self.close()
        if "refused" in reply:
            raise host.namespaces_refused(reply["refused"])
        raise SetupError(reply["setup"]) if "setup" in reply else EmulatorError(reply["died"])


def _end(supervisor: "subprocess.Popen[bytes]", connection: socket.socket, owner: int) -> None:
    """End a worker through its supervisor. `owner` is the ID of the process that started it."""
    connection.close()
    if os.getpid() == owner:  # A forked copy of the parent must not end the original's worker.
        supervisor.terminate()
        supervisor.wait()
