"""Landlock, with which an unprivileged process gives up all files but those that it lists. It needs no namespace."""

import os
import struct
from collections.abc import Iterable

from netarena_gym.sandbox import linux

# These system calls have the same numbers on every architecture.
_SYS_CREATE_RULESET, _SYS_ADD_RULE, _SYS_RESTRICT_SELF = 444, 445, 446
_RULE_PATH_BENEATH = 1
_READ_FILE, _READ_FOLDER = 1 << 2, 1 << 3
_EVERY_FIRST_VERSION_RIGHT = (1 << 13) - 1


class Ruleset:
    """Landlock rules that allow only reading `readable`, with all beneath it, and listing the folders `listable`.

    Only the rights of Landlock's first version (Linux 5.13) are used, so every kernel enforces the same. That leaves
    truncation, signals and the network to a seccomp filter. Raises `OSError` where Landlock is missing or off.
    """

    def __init__(self, readable: Iterable[str], listable: Iterable[str]) -> None:
        handled = struct.pack("Q", _EVERY_FIRST_VERSION_RIGHT)
        self._descriptor = linux.syscall("Landlock", _SYS_CREATE_RULESET, handled, len(handled), 0)
        for path in readable:
            self._allow(path, _READ_FILE | _READ_FOLDER if os.path.isdir(path) else _READ_FILE)
        for path in listable:
            self._allow(path, _READ_FOLDER)

    def enforce(self) -> None:
        """Apply the rules to the calling thread, for good. The thread must have set no-new-privileges."""
        linux.syscall("Landlock", _SYS_RESTRICT_SELF, self._descriptor, 0)

    def _allow(self, path: str, rights: int) -> None:
        """Add a rule that grants these rights on a path and all beneath it."""
        target = os.open(path, os.O_PATH)
        try:
            linux.syscall(
                "Landlock", _SYS_ADD_RULE, self._descriptor, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, target), 0
            )
        finally:
            os.close(target)
