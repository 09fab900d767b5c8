"""System-call filters through libseccomp, and the listener that answers the calls which a filter holds."""

import contextlib
import ctypes
import fcntl
import os
import struct
from collections.abc import Iterator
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
    _fields_ = (("index", ctypes.c_uint), ("test", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def argument_is_not(index: int, value: int) -> Condition:
    return Condition(index, _NOT_EQUAL, value, 0)


def argument_matches(index: int, mask: int, value: int) -> Condition:
    return Condition(index, _MASKED_EQUAL, mask, value)


def fail_with(error_number: int) -> int:
    return 0x00050000 | error_number


class Filter:
    """Rules for this process and all that it starts. Calls of another architecture kill the caller."""

    def __init__(self, default: int) -> None:
        self._context = ctypes.c_void_p(_library.seccomp_init(ctypes.c_uint32(default)))

    def add(self, action: int, name: str, *conditions: Condition) -> None:
        number = _library.seccomp_syscall_resolve_name(name.encode())
        if number < 0:  # This architecture has no such call.
            return
        array = (Condition * len(conditions))(*conditions)
        result = _library.seccomp_rule_add_array(self._context, ctypes.c_uint32(action), number, len(array), array)
        if result:
            raise OSError(-result, f"seccomp rule for {name}: {os.strerror(-result)}")

    def load(self) -> int:
        """Enforce the rules. Returns the listener's descriptor, if a rule holds calls."""
        if result := _library.seccomp_load(self._context):
            raise SetupError(
                f"The kernel refused the sandbox's seccomp filter ({os.strerror(-result)}), as it does under gVisor "
                "or where another supervisor holds system calls, such as WSL's mirrored networking. "
                "Fix: run on a plain Linux kernel, or turn that supervisor off."
            )
        return int(_library.seccomp_notify_fd(self._context))


class Call(NamedTuple):
    """A system call that waits for our answer. Its reads raise `OSError` if the caller has been killed."""

    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes of the caller's memory."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address & (2**63 - 1))
        except OSError:  # Nothing is mapped there, so the call itself will fail.
            return b""
        finally:
            os.close(memory)

    def string(self, address: int) -> str:
        return self.read(address, _PAGE).partition(b"\0")[0].decode(errors="replace")

    def strings(self, address: int) -> Iterator[str]:
        """A NULL-ended array of strings, such as `argv`, as far as one page of pointers goes."""
        pointers = self.read(address, _PAGE)
        for (pointer,) in struct.iter_unpack("Q", pointers[: len(pointers) // 8 * 8]):
            if not pointer:
                return
            yield self.string(pointer)

    @property
    def descriptor(self) -> int:
        return self.arguments[0] & 0xFFFFFFFF


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._names: dict[int, str] = {}
        with contextlib.suppress(OSError):  # From Linux 6.6, caller and listener hand over on one CPU.
            fcntl.ioctl(descriptor, _IOCTL_SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> Call | None:
        """The next held call, or None if its caller has died meanwhile."""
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
        try:
            fcntl.ioctl(self.descriptor, _IOCTL_ID_VALID, struct.pack("Q", call.id))
        except FileNotFoundError:
            return False
        return True

    def answer(self, call: Call, error_number: int = 0) -> None:
        """Let the call go ahead, or fail it."""
        response = _RESPONSE.pack(call.id, 0, -error_number, 0 if error_number else _CONTINUE)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.descriptor, _IOCTL_SEND, response)
