"""A worker's root file system, which is read-only and holds nothing of the host but what is listed."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from netarena_gym.sandbox import linux

HOMES = "/srv"
"""The folder that has a home for each node's daemons. A command sees only the folders in its own node's `run`."""

_NEW_ROOT = "/tmp"  # Where the file system is put together, before it becomes the root.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")
_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/sbin": "bin",
    "/usr/bin": "../bin",
    "/usr/sbin": "../bin",
    "/var/run": "../run",
}
_MOUNT_POINTS = ("/bin", "/etc", "/proc", "/run", "/sys", "/tmp", HOMES)


@dataclass(frozen=True)
class Root:
    """The contents of a worker's root file system, beyond the system's libraries and a few devices."""

    programs: Mapping[str, str] = field(default_factory=dict)
    """For each name in `/bin`, the path of the host's program that appears there."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """For each name in `/bin`, the text of the script that appears there."""
    mounts: Mapping[str, str] = field(default_factory=dict)
    """For each path inside the sandbox, the host's file or folder that appears there."""

    def open_sources(self) -> dict[str, int]:
        """Open the host's files that will be mounted, and return their descriptors by their paths inside.

        This comes before the change of user, since the sandbox's user may not be able to reach them by name.
        """
        sources = {
            **_system_libraries(),
            **{device: device for device in _DEVICES},
            **{f"/bin/{name}": path for name, path in self.programs.items()},
            **self.mounts,
        }
        return {inside: os.open(path, os.O_PATH) for inside, path in sorted(sources.items())}

    def enter(self, sources: Mapping[str, int]) -> None:
        """Build the file system from `open_sources()` and move into it, for good."""
        os.umask(0o022)
        linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
        linux.mount("tmpfs", _NEW_ROOT, "tmpfs", linux.MS_NOSUID, "mode=755")
        for folder in _MOUNT_POINTS:
            os.mkdir(_NEW_ROOT + folder)
        for inside, source in sources.items():
            _bind(f"/proc/self/fd/{source}", _NEW_ROOT + inside)
            os.close(source)
        for inside, target in _LINKS.items():
            os.makedirs(os.path.dirname(_NEW_ROOT + inside), exist_ok=True)
            if not os.path.lexists(_NEW_ROOT + inside):
                os.symlink(target, _NEW_ROOT + inside)
        for name, text in self.scripts.items():
            with open(f"{_NEW_ROOT}/bin/{name}", "w") as script:
                script.write(text)
            os.chmod(script.name, 0o755)
        linux.make_read_only(_NEW_ROOT, recursive=True)
        linux.mount("proc", f"{_NEW_ROOT}/proc", "proc", linux.MS_INERT)
        # The kernel lets a node mount its own sysfs only while another is mounted, even if covered.
        for kind in ("sysfs", "tmpfs"):
            linux.mount(kind, f"{_NEW_ROOT}/sys", kind, linux.MS_INERT | linux.MS_RDONLY)
        linux.pivot_root(_NEW_ROOT)


def _bind(source: str, target: str) -> None:
    """Bind-mount `source` on `target`, which is created if it is missing."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT))
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)


def _system_libraries() -> dict[str, str]:
    """Return the mounts that programs need in order to start: the loader, and the folders of shared libraries."""
    folders = [f"{parent}/{os.uname().machine}-linux-gnu" for parent in ("/lib", "/usr/lib")]
    if not os.path.isdir(folders[-1]):  # Not Debian's layout.
        folders = ["/lib64", "/usr/lib64", "/usr/lib"]
    loaders = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"]
    return {path: path for path in [*folders, *loaders] if os.path.exists(path)}
