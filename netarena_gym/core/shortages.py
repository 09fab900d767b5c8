"""Running out of file descriptors, which is the host's to fix wherever it shows."""

import errno

from netarena_gym.core.errors import SetupError

MORE_DESCRIPTORS = (
    "Fix: raise the limit with `ulimit -n 65536` (for a container, `--ulimit nofile=65536`), or run fewer or smaller "
    "environments in one process"
)


def descriptor_shortage(error: BaseException | None) -> SetupError | None:
    """Return a `SetupError` with the fix if an error, or one that led to it, is for want of descriptors."""
    while error is not None:
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            return SetupError(f"The process has run out of file descriptors. {MORE_DESCRIPTORS}")
        if isinstance(error, OSError) and error.errno == errno.ENFILE:
            return SetupError("The host has run out of file descriptors. Fix: raise the sysctl fs.file-max")
        error = error.__context__
    return None
