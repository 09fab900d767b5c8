"""The gateway's sign of life, by which the worker tells a command that is slow from one that is kept waiting."""

import io
import os
import struct
import time

from netarena_gym.sandbox import linux

_DEADLINE = struct.Struct("d")


class Lease:
    """A deadline in a file that the gateway and the worker share.

    The gateway keeps moving it ahead. It lapses when the caller is paused or starved, or the API server is slow.
    """

    def __init__(self, descriptor: int | None = None) -> None:
        """Open the lease with this file descriptor, or make a new one."""
        self._file = io.FileIO(linux.memfd_create("lease") if descriptor is None else descriptor, "r+")

    @property
    def descriptor(self) -> int:
        """The descriptor of the file that holds the deadline."""
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def renew(self, seconds: float) -> None:
        """Make the lease last for this long from now."""
        os.pwrite(self.descriptor, _DEADLINE.pack(time.monotonic() + seconds), 0)

    @property
    def has_lapsed(self) -> bool:
        """Whether the deadline in the file has passed."""
        (deadline,) = _DEADLINE.unpack(os.pread(self.descriptor, _DEADLINE.size, 0).ljust(_DEADLINE.size, b"\0"))
        return bool(time.monotonic() > deadline)
