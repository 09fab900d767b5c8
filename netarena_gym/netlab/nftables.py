"""nftables through its library, which spares a process for each transaction."""

import ctypes

from netarena_gym.core.errors import EmulatorError, SetupError

try:
    _library = ctypes.CDLL("libnftables.so.1")
except OSError:
    raise SetupError("The emulator needs nftables. Fix: sudo apt-get install nftables") from None
_library.nft_ctx_new.restype = ctypes.c_void_p
_library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p


class Nftables:
    """Speaks to the network namespace in which it was made, and keeps it alive until `close()`."""

    def __init__(self) -> None:
        self._context = ctypes.c_void_p(_library.nft_ctx_new(0))
        _library.nft_ctx_buffer_error(self._context)

    def apply(self, script: str) -> None:
        """One transaction. In a user namespace it must be small: a hundred rules fit."""
        if _library.nft_run_cmd_from_buffer(self._context, script.encode()):
            raise EmulatorError(f"nftables refused its rules: {_library.nft_ctx_get_error_buffer(self._context)!r}")

    def close(self) -> None:
        _library.nft_ctx_free(self._context)
