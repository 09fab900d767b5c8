"""Launching an episode's host, and calling it. Every `netarena episode` call imports this, so it imports little."""

import contextlib
import os
import re
import secrets
import socket
import subprocess
import sys
from pathlib import Path

from netarena_gym.core.files import user_path
from netarena_gym.core.limits import ACTION_BYTES
from netarena_gym.sandbox import linux
from netarena_gym.serving.outside.protocol import (
    FOLDER_VARIABLE,
    OVER,
    PRIVATE_MODE,
    EpisodeSettings,
    PrivateFiles,
    ToolResult,
    receive,
    send,
)

# The fork takes the host out of the launcher's tree of processes, all of which an agent's harness may kill.
_HOST = "import os\nif os.fork(): os._exit(0)\nfrom netarena_gym.serving.outside.host import main\nmain()"


class EpisodeClient:
    """A handle on the episode with a given ID, through which the agent's tools are called.

    A call returns the text for the agent. It raises `ValueError` if the episode has no score, and `task()` and `run()`
    also do if the episode was over before the call.
    """

    def __init__(self, episode_id: str) -> None:
        if not re.fullmatch("[0-9a-f]{8}", episode_id):
            raise ValueError(
                f"{episode_id[:40]!r} is no episode's ID; give the one that `netarena episode start` printed"
            )
        self.id, self._files = episode_id, PrivateFiles(episode_id)

    def task(self) -> str:
        """Return the brief."""
        return self._call("task")

    def run(self, command: str) -> str:
        """Take one step, and return its observation. An oversized command is cut to just over the limit."""
        return self._call("run", command[: ACTION_BYTES + 1])

    def finish(self, report: str = "") -> str:
        """End the episode. It is no error if the episode is over already."""
        return self._call("finish", report[: ACTION_BYTES + 1])

    def _call(self, *request: str) -> str:
        """Send a request, and return the answer's text."""
        answer = self._exchange(request)
        is_late = answer is None and request[0] != "finish"
        answer = answer or self._ending()
        if is_late or answer.status == "failed":
            raise ValueError(answer.text)
        return answer.text

    def _exchange(self, request: tuple[str, ...]) -> ToolResult | None:
        """Return the host's answer to a request, or `None` if the host has gone."""
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(str(self._files.socket))
            except (FileNotFoundError, ConnectionError):
                return None
            return _ask(connection, request)

    def _ending(self) -> ToolResult:
        """Return how the episode has ended. If its host was killed, have the episode recorded first."""
        if ending := self._files.ending():
            return ending
        if not self._files.out.is_symlink():
            raise ValueError(f"there is no episode {self.id} in {self._files.out.parent}")
        from netarena_gym.serving.outside.shared_run import SharedRun

        if self._files.checkpoint.exists():
            SharedRun(self._files.out.readlink()).update()
        self._files.end(ending := ToolResult(f"{OVER} Its process was killed.", "over"))
        return ending


class LaunchedEpisode(EpisodeClient):
    """A handle that starts a new episode's host. Its end abandons the episode, unless `detach()` was called.

    Args:
        settings: what to play, and where to record it.
        listen: whether an `EpisodeClient` can reach the episode by its `id`.
        owner: the ID of a process whose end abandons the episode.
    """

    def __init__(self, settings: EpisodeSettings, *, listen: bool = False, owner: int | None = None) -> None:
        super().__init__(secrets.token_hex(4))
        if not 0 <= (settings.seed or 0) < 2**63:
            raise ValueError(f"--seed must be at least 0 and below 2**63, not {settings.seed}")
        if not settings.idle_seconds > 0:
            raise ValueError(f"--idle-seconds must be above 0, not {settings.idle_seconds:g}")
        with contextlib.ExitStack() as for_host:
            pidfd = listener = None
            if owner is not None:
                for_host.callback(os.close, pidfd := _watch(owner))
            if listen:
                listener = for_host.enter_context(_listen(self._files.socket)).fileno()
            self._files.out.symlink_to(user_path(settings.out).absolute())
            self._connection, theirs = socket.socketpair()
            subprocess.run(
                [sys.executable, "-P", "-c", _HOST],
                stdin=for_host.enter_context(theirs).fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[descriptor for descriptor in (listener, pidfd) if descriptor is not None],
                start_new_session=True,
                check=True,
            )
        send(self._connection, [self.id, settings, listener, pidfd])

    def wait_until_ready(self) -> None:
        """Wait until the host has checked the settings, and raise `ValueError` if it refuses them."""
        answer = ToolResult(*receive(self._connection) or ("the episode's process did not start", "failed"))
        if answer.status == "failed":
            raise ValueError(answer.text)

    def detach(self) -> None:
        """Let the episode go on without this process."""
        with self._connection:
            _ask(self._connection, ("detach",))

    def close(self) -> None:
        """Abandon the episode if it is not over, and wait until its host has recorded it."""
        with self._connection, contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
            while self._connection.recv(1 << 16):
                pass
        self._ending()

    def _exchange(self, request: tuple[str, ...]) -> ToolResult | None:
        """Return the host's answer to a request, or `None` if the episode has ended."""
        return None if self._files.ending() else _ask(self._connection, request)


def _ask(connection: socket.socket, request: tuple[str, ...]) -> ToolResult | None:
    """Send a request, and return the answer, or `None` if the host has gone."""
    send(connection, request)
    answer = receive(connection)
    return ToolResult(*answer) if answer else None


def _watch(pid: int) -> int:
    """Return a descriptor that becomes readable when a process ends."""
    try:
        return linux.pidfd_open(pid)
    except (OSError, OverflowError):
        raise ValueError(f"there is no process {pid} to own the episode") from None


def _listen(path: Path) -> socket.socket:
    """Return a socket that listens at `path`, for this user alone."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
    except OSError as error:
        listener.close()
        raise ValueError(f"cannot listen at {path} ({error}); set {FOLDER_VARIABLE} to a short, local path") from None
    path.chmod(PRIVATE_MODE)
    listener.listen()
    return listener
