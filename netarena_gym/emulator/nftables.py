"""Loading nftables rules through libnftables, which saves starting a process for each transaction."""

import ctypes
import os

from netarena_gym.core.errors import EmulatorError, SetupError

try:
    _library = ctypes.CDLL("libnftables.so.1")
except OSError:
    raise SetupError("The emulator needs nftables. Fix: sudo apt-get install nftables") from None
_library.nft_ctx_new.restype = ctypes.c_void_p
_library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p

_SELECT_LIMIT, _RESERVED = 1024, 32
_reserve: list[int] = []


def reserve_low_descriptors() -> None:
    """Set some low file descriptors aside. A worker calls this before it builds a network that may hold over 1,023.

    The library waits with select(), and aborts on a descriptor past that number.
    """
    _reserve.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(_RESERVED))


def _free_a_low_descriptor() -> bool:
    """Make sure that the next file descriptor is below 1,024, and return whether a reserved one was closed for that."""
    os.close(lowest := os.open(os.devnull, os.O_RDONLY))
    if lowest < _SELECT_LIMIT:
        return False
    if not _reserve:
        raise EmulatorError("too many nodes of a network this large use nftables")
    os.close(_reserve.pop())
    return True


class Nftables:
    """A libnftables context for the network namespace in which it was made, which it keeps alive until `close()`."""

    def __init__(self) -> None:
        self._borrowed = _free_a_low_descriptor()
        self._context = ctypes.c_void_p(_library.nft_ctx_new(0))
        _library.nft_ctx_buffer_error(self._context)

    def apply(self, script: str) -> None:
        """Run a script as one transaction. In a user namespace it must be small: a hundred rules fit."""
        if _library.nft_run_cmd_from_buffer(self._context, script.encode()):
            raise EmulatorError(f"nftables refused its rules: {_library.nft_ctx_get_error_buffer(self._context)!r}")

    def close(self) -> None:
        """Free the nftables context, and refill the reserve of descriptors if one was borrowed from it."""
        _library.nft_ctx_free(self._context)
        if self._borrowed:
            _reserve.append(os.open(os.devnull, os.O_RDONLY))
