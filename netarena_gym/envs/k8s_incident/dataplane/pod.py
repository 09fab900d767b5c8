"""A Pod as the worker knows it."""

import socket
from collections import deque
from dataclasses import dataclass, field

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s_incident.dataplane.protocol import PodSpec

_LOG_LINES, _LINE_CHARACTERS = 60, 300


@dataclass
class RunningPod:
    """A Pod's program, with its sockets and its log."""

    spec: PodSpec
    network: NetworkNamespace
    minute: int
    """The time of day, by a clock that goes on a minute at each change of the cluster."""
    servers: list[socket.socket] = field(default_factory=list)
    first_lines: list[str] = field(default_factory=list)
    """What it logged as it started."""
    log: deque[str] = field(default_factory=lambda: deque(maxlen=_LOG_LINES))

    def note(self, line: str) -> None:
        """Add a line to the log."""
        self.log.append(self.stamped(line))

    def stamped(self, line: str) -> str:
        """Return a line as the log has it, after the time."""
        return f"{self.minute // 60 % 24:02}:{self.minute % 60:02} {line[:_LINE_CHARACTERS]}"
