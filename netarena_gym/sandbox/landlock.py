"""Landlock: an unprivileged process gives up the file system, but for paths that it lists. It needs no namespace."""

import ctypes
import os
import struct
from collections.abc import Iterable

from netarena_gym.sandbox import linux

# The same on every architecture.
_SYS_CREATE_RULESET, _SYS_ADD_RULE, _SYS_RESTRICT_SELF = 444, 445, 446
_RULE_PATH_BENEATH = 1
_READ_FILE, _READ_FOLDER = 1 << 2, 1 << 3
_EVERY_FIRST_VERSION_RIGHT = (1 << 13) - 1

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in (number, *arguments)]
    return linux.checked(_libc.syscall(*words), "Landlock")


class Ruleset:
    """Read `readable` and all beneath it, list the folders `listable`, and nothing else.

    Only the rights of Landlock's first version (Linux 5.13) are used, so every kernel enforces the same. That leaves
    truncation, signals and the network to a seccomp filter. Raises `OSError` where Landlock is missing or off.
    """

    def __init__(self, readable: Iterable[str], listable: Iterable[str]) -> None:
        handled = struct.pack("Q", _EVERY_FIRST_VERSION_RIGHT)
        self._descriptor = _call(_SYS_CREATE_RULESET, handled, len(handled), 0)
        for path in readable:
            self._allow(path, _READ_FILE | _READ_FOLDER if os.path.isdir(path) else _READ_FILE)
        for path in listable:
            self._allow(path, _READ_FOLDER)

    def enforce(self) -> None:
        """Bind the calling thread, for good. It must have set no-new-privileges."""
        _call(_SYS_RESTRICT_SELF, self._descriptor, 0)

    def _allow(self, path: str, rights: int) -> None:
        target = os.open(path, os.O_PATH)
        try:
            _call(_SYS_ADD_RULE, self._descriptor, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
        finally:
            os.close(target)
