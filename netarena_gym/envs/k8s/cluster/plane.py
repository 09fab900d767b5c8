"""Joining the control plane that all of a user's environments share, in whatever process they run."""

import contextlib
import hashlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.envs.k8s.cluster import supervisor

GROUP_VARIABLE = "NETARENA_CONTROL_PLANE"
"""Processes share a control plane if they have the same value here."""

_ATTEMPTS = 8
_NEEDED_MB = 200  # etcd reserves 128 at once.
_TIMEOUT_SECONDS = 180.0


class ControlPlane:
    """A handle on the shared etcd and API server. The first handle starts them, and the last to close ends them.

    Args:
        programs: The paths of `etcd` and `kube-apiserver`, by those names.
    """

    def __init__(self, programs: Mapping[str, str]) -> None:
        connection, greeting = _connect(programs["etcd"], programs["kube-apiserver"])
        self._connection = connection
        self._finalizer = weakref.finalize(self, _leave, connection, os.getpid())
        if "error" in greeting:
            self.close()
            raise SetupError(f"The Kubernetes control plane did not start. {greeting['error']}")
        self.tenant: str = greeting["tenant"]
        """The name of this handle's share of the cluster, which no other open handle has."""
        self.port: int = greeting["port"]
        self.token: str = greeting["token"]
        self.certificate: str = greeting["certificate"]
        self.pids: dict[str, int] = dict(zip(("supervisor", "etcd", "kube-apiserver"), greeting["pids"], strict=True))

    @property
    def alive(self) -> bool:
        """Whether the servers still run. The supervisor closes our connection if one dies."""
        hang_up = select.poll()
        hang_up.register(self._connection, select.POLLIN)
        return not hang_up.poll(0)

    def close(self) -> None:
        self._finalizer()


def _connect(etcd: str, api_server: str) -> tuple[socket.socket, dict[str, Any]]:
    """Connect to the supervisor, starting one if none runs. Return the connection and the supervisor's greeting."""
    # An abstract socket: taking its name is atomic, it cannot go stale, and it is as widely visible as loopback.
    identity = json.dumps([etcd, api_server, os.environ.get(GROUP_VARIABLE, ""), Path(supervisor.__file__).read_text()])
    name = f"netarena-k8s-{os.geteuid()}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    for _ in range(_ATTEMPTS):
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connection.settimeout(_TIMEOUT_SECONDS)
            try:
                connection.connect("\0" + name)
                if supervisor.peer_of(connection)[1] != os.geteuid():
                    raise SetupError(f"Another user holds the socket @{name}. Fix: set {GROUP_VARIABLE} to any word")
                with connection.makefile() as lines:
                    greeting = lines.readline()
            except ConnectionRefusedError:
                _start_supervisor(name, etcd, api_server)
            except ConnectionResetError:
                pass  # The supervisor was just ending, so try again.
            except TimeoutError:
                break
            else:
                if greeting:
                    on_failure.pop_all()
                    return connection, json.loads(greeting)
    raise EmulatorError("the Kubernetes control plane does not answer")


def _start_supervisor(*arguments: str) -> None:
    """Start a supervisor. It detaches itself, because it must outlive this process if others still use it."""
    inherited = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    subprocess.run(
        [sys.executable, "-I", "-S", supervisor.__file__, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"TMPDIR": _roomy_folder(), **inherited},
        start_new_session=True,
        check=False,
    )


def _roomy_folder() -> str:
    """Return the temporary folder, or raise `SetupError` if it has no room for the servers' files."""
    try:
        folder = tempfile.gettempdir()
    except FileNotFoundError:
        lack = "no temporary folder can be written to"
    else:
        if (free := shutil.disk_usage(folder).free // 10**6) >= _NEEDED_MB:
            return folder
        lack = f"{folder} has {free} MB free"
    raise SetupError(
        f"The Kubernetes control plane needs {_NEEDED_MB} MB of temporary files, and {lack}. "
        "Fix: make room, or set TMPDIR to another folder"
    )


def _leave(connection: socket.socket, owner: int) -> None:
    """Close the connection to the supervisor, which the process `owner` opened."""
    with connection, contextlib.suppress(OSError):
        if os.getpid() == owner:  # A forked copy must not close the original's connection.
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)  # If we were the last, the supervisor hangs up only once the servers are gone.
