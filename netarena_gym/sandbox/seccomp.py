"""System-call filters through libseccomp, and the listener that answers the calls which a filter holds.

To hold a call is to pause its caller until the listener lets it go ahead or fails it. The kernel calls this a user
notification: see seccomp_unotify(2).
"""

import contextlib
import ctypes
import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netarena_gym.core.errors import SetupError

ALLOW = 0x7FFF0000
HOLD = 0x7FC00000

_NOT_EQUAL = 1
_MASKED_EQUAL = 7
_IOCTL_RECEIVE = 0xC0502100
_IOCTL_SEND = 0xC0182101
_IOCTL_ID_VALID = 0x40082102
_IOCTL_SET_FLAGS = 0x40082104
_SYNC_WAKE_UP = 1
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_PAGE = 4096

try:
    _library = ctypes.CDLL("libseccomp.so.2")
except OSError:
    raise SetupError("The sandbox needs libseccomp. Fix: sudo apt-get install libseccomp2") from None
_library.seccomp_init.restype = ctypes.c_void_p
_library.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


class Condition(ctypes.Structure):
    """A test of one argument of a system call: libseccomp's `struct scmp_arg_cmp`."""

    _fields_ = (("index", ctypes.c_uint), ("test", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def argument_is_not(index: int, value: int) -> Condition:
    """Return the condition that the argument at `index` differs from `value`."""
    return Condition(index, _NOT_EQUAL, value, 0)


def argument_matches(index: int, mask: int, value: int) -> Condition:
    """Return the condition that `argument & mask == value`, for the argument at `index`."""
    return Condition(index, _MASKED_EQUAL, mask, value)


def fail_with(error_number: int) -> int:
    """Return the filter action that skips a call and fails it with this error number. With 0, it seems to succeed."""
    return 0x00050000 | error_number


class Filter:
    """A seccomp filter: rules for the system calls of this process and of all that it starts.

    A call that no rule matches gets the action `default`. A call of another architecture kills the caller.
    """

    def __init__(self, default: int) -> None:
        self._context = ctypes.c_void_p(_library.seccomp_init(ctypes.c_uint32(default)))

    def add(self, action: int, *names: str, when: Sequence[Condition] = ()) -> None:
        """Add the rule that the system calls `names` get `action` where all the conditions `when` hold."""
        array = (Condition * len(when))(*when)
        for name in names:
            if (number := _library.seccomp_syscall_resolve_name(name.encode())) < 0:
                continue  # This architecture has no such call.
            result = _library.seccomp_rule_add_array(self._context, ctypes.c_uint32(action), number, len(array), array)
            if result:
                raise OSError(-result, f"seccomp rule for {name}: {os.strerror(-result)}")

    def load(self) -> int:
        """Enforce the rules for good. Return the listener's file descriptor, which is valid if a rule holds calls."""
        if result := _library.seccomp_load(self._context):
            raise SetupError(
                f"The kernel refused the sandbox's seccomp filter ({os.strerror(-result)}), as it does under gVisor "
                "or where another supervisor holds system calls, such as WSL's mirrored networking. "
                "Fix: run on a plain Linux kernel, or turn that supervisor off."
            )
        return int(_library.seccomp_notify_fd(self._context))


class Call(NamedTuple):
    """A handle on a held system call, which waits for our answer.

    Reading its memory raises `OSError` if the caller was killed.
    """

    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes of the caller's memory."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address & (2**63 - 1))
        except OSError:  # Nothing is mapped there, so the call itself will fail.
            return b""
        finally:
            os.close(memory)

    def string(self, address: int) -> str:
        """Return the C string at `address` in the caller's memory, as far as one page goes."""
        return self.read(address, _PAGE).partition(b"\0")[0].decode(errors="replace")

    def strings(self, address: int) -> Iterator[str]:
        """Yield the strings of a NULL-ended array, such as `argv`, as far as one page of pointers goes."""
        pointers = self.read(address, _PAGE)
        for (pointer,) in struct.iter_unpack("Q", pointers[: len(pointers) // 8 * 8]):
            if not pointer:
                return
            yield self.string(pointer)

    @property
    def descriptor(self) -> int:
        """The first argument, read as a file descriptor."""
        return self.arguments[0] & 0xFFFFFFFF


class Listener:
    """Receives the system calls that a filter holds, and answers them."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._names: dict[int, str] = {}
        with contextlib.suppress(OSError):  # From Linux 6.6, this makes each hand-over faster, on one CPU.
            fcntl.ioctl(descriptor, _IOCTL_SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> Call | None:
        """Take the next held call from the kernel and return it, or None if its caller has died meanwhile."""
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _IOCTL_RECEIVE, notification)
        except FileNotFoundError:
            return None
        identifier, pid, _, number, architecture, _, *arguments = _NOTIFICATION.unpack(notification)
        if number not in self._names:
            name = _library.seccomp_syscall_resolve_num_arch(ctypes.c_uint32(architecture), number)
            self._names[number] = name.decode()
        return Call(identifier, pid, self._names[number], tuple(arguments))

    def is_waiting(self, call: Call) -> bool:
        """Return whether the caller is still alive and waiting for the answer."""
        try:
            fcntl.ioctl(self.descriptor, _IOCTL_ID_VALID, struct.pack("Q", call.id))
        except FileNotFoundError:
            return False
        return True

    def answer(self, call: Call, error_number: int = 0) -> None:
        """Let the call go ahead, or fail it with `error_number` if that is not 0."""
        response = _RESPONSE.pack(call.id, 0, -error_number, 0 if error_number else _CONTINUE)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.descriptor, _IOCTL_SEND, response)
