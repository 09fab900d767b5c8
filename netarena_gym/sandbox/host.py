"""What the sandbox needs from the host, and what to tell a user whose host lacks it."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from netarena_gym.core.errors import SetupError
from netarena_gym.core.shortages import MORE_DESCRIPTORS

_MIN_KERNEL = (5, 14)  # The first to count RLIMIT_NPROC for each user namespace.
_MIN_DESCRIPTORS = 1024
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_NOBODY = 65534

# A sysctl, the value that refuses user namespaces, and one that allows them.
_NAMESPACE_SYSCTLS = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)


def require_linux() -> None:
    """Raise `SetupError` unless this is Linux."""
    if not sys.platform.startswith("linux"):
        raise SetupError(f"The emulator needs Linux, and this is {sys.platform}. Run it in a Linux virtual machine.")


def require_recent_kernel() -> None:
    """Raise `SetupError` if the kernel is too old for the sandbox's namespaces."""
    release = os.uname().release
    if tuple(int(part) for part in release.replace("-", ".").split(".")[:2]) < _MIN_KERNEL:
        oldest = ".".join(map(str, _MIN_KERNEL))
        raise SetupError(f"The sandbox needs Linux {oldest} or later, and this is {release}. Upgrade the kernel.")


def require_descriptors() -> None:
    """Raise `SetupError` if the hard limit on descriptors, up to which a worker raises its own, is too low for one."""
    import resource  # Windows has none, and is to hear that it is not Linux.

    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < _MIN_DESCRIPTORS:
        raise SetupError(
            f"The sandbox needs {_MIN_DESCRIPTORS} file descriptors, and may have {limit}. {MORE_DESCRIPTORS}"
        )


def find_programs(packages: Mapping[str, str]) -> dict[str, str]:
    """Return the path of each program on the host, or raise `SetupError` with the packages to install.

    `packages` maps each program's name to the Debian package that has it.
    """
    found = {name: shutil.which(name, path=_SYSTEM_PATH) for name in packages}
    if missing := [name for name, path in found.items() if path is None]:
        wanted = " ".join(sorted({packages[name] for name in missing}))
        raise SetupError(f"Missing programs: {', '.join(missing)}. Fix: sudo apt-get install {wanted}")
    return {name: os.path.realpath(path) for name, path in found.items() if path}


def sandbox_identity() -> tuple[int, int]:
    """Return the IDs of the host's user and group that the sandbox runs as.

    It is never the real root, which even inside a user namespace may write host sysctls and ignores RLIMIT_NPROC.
    """
    if os.geteuid() != 0:
        return os.geteuid(), os.getegid()
    ranges = [tuple(map(int, line.split())) for line in Path("/proc/self/uid_map").read_text().splitlines()]
    if any(first <= _NOBODY < first + count for first, _, count in ranges):
        return _NOBODY, _NOBODY
    if os.stat("/proc/sys/kernel").st_uid != 0:  # We are only a namespace's root: the host's root owns this.
        return 0, os.getegid()
    raise SetupError(
        f"This user namespace maps no unprivileged user ({_NOBODY}) for the sandbox to run as. "
        "Fix: run as an ordinary user, or outside the namespace."
    )


def namespaces_refused(cause: str) -> SetupError:
    """Return the error, with the likely fix, for a host on which creating the namespaces failed with `cause`."""
    for name, refusing, allowing in _NAMESPACE_SYSCTLS:
        sysctl = Path("/proc/sys", *name.split("."))
        if os.access(sysctl, os.R_OK) and sysctl.read_text().strip() == refusing:
            fix = f"{name} is {refusing}. Fix: sudo sysctl -w {name}={allowing}"
            break
    else:
        fix = (
            "Containers usually forbid them. Fix: use a virtual machine, or start the container with "
            "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined"
        )
    return SetupError(f"The sandbox needs user namespaces, and this host refuses them ({cause}). {fix}")
