"""The account of one script's limits, which the workstation's worker and the gateway share.

What `kubectl exec` runs is in another worker. Through this file, each side knows what the other has used.
"""

import io
import os
import struct
from typing import NamedTuple

from netarena_gym.sandbox import linux

_ENTRY = struct.Struct("dq?")
WORKSTATION, PODS = 0, 1


class ScriptUsage(NamedTuple):
    """What one side has used of a script's time and commands."""

    seconds: float = 0.0
    commands: int = 0
    joins_streams: bool = True
    """Whether the latest kubectl has its standard error where its standard output is."""


class Ledger:
    """A file with one `ScriptUsage` for the workstation, and one for the Pods. Each side writes only its own."""

    def __init__(self, descriptor: int | None = None) -> None:
        """Open the ledger with this file descriptor, or make a new one."""
        self.file = io.FileIO(linux.memfd_create("ledger") if descriptor is None else descriptor, "r+")

    def clear(self) -> None:
        """Start the account of a new script."""
        self[WORKSTATION] = self[PODS] = ScriptUsage()

    def __getitem__(self, side: int) -> ScriptUsage:
        return ScriptUsage(*_ENTRY.unpack(os.pread(self.file.fileno(), _ENTRY.size, side * _ENTRY.size)))

    def __setitem__(self, side: int, usage: ScriptUsage) -> None:
        os.pwrite(self.file.fileno(), _ENTRY.pack(*usage), side * _ENTRY.size)
