"""A worker's whole file system: read-only, and holding nothing of the host but what is listed."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from netarena_gym.sandbox import linux

HOMES = "/srv"
"""Where the nodes' daemons keep their files. A command sees only the folders in its own node's `run`."""

_STAGE = "/tmp"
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
    programs: Mapping[str, str] = field(default_factory=dict)
    """A name in `/bin`, and the host's program that it stands for."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """A name in `/bin`, and its text."""
    mounts: Mapping[str, str] = field(default_factory=dict)
    """A path inside, and the host's file or folder that appears there."""

    def open_sources(self) -> dict[str, int]:
        """Hold on to the host's files while they are in reach: the sandbox's user may not get to them by name."""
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
        linux.mount("tmpfs", _STAGE, "tmpfs", linux.MS_NOSUID, "mode=755")
        for folder in _MOUNT_POINTS:
            os.mkdir(_STAGE + folder)
        for inside, source in sources.items():
            _bind(f"/proc/self/fd/{source}", _STAGE + inside)
            os.close(source)
        for inside, target in _LINKS.items():
            os.makedirs(os.path.dirname(_STAGE + inside), exist_ok=True)
            if not os.path.lexists(_STAGE + inside):
                os.symlink(target, _STAGE + inside)
        for name, text in self.scripts.items():
            with open(f"{_STAGE}/bin/{name}", "w") as script:
                script.write(text)
            os.chmod(script.name, 0o755)
        linux.make_read_only(_STAGE, recursive=True)
        linux.mount("proc", f"{_STAGE}/proc", "proc", linux.MS_INERT)
        # The kernel lets a node mount its own sysfs only while another is mounted, even if covered.
        for kind in ("sysfs", "tmpfs"):
            linux.mount(kind, f"{_STAGE}/sys", kind, linux.MS_INERT | linux.MS_RDONLY)
        linux.pivot_root(_STAGE)


def _bind(source: str, target: str) -> None:
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT))
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)


def _system_libraries() -> dict[str, str]:
    """The loader, and the folder of the C library under the names that it is searched by."""
    folders = [f"{parent}/{os.uname().machine}-linux-gnu" for parent in ("/lib", "/usr/lib")]
    if not os.path.isdir(folders[-1]):  # Not Debian's layout.
        folders = ["/lib64", "/usr/lib64", "/usr/lib"]
    loaders = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"]
    return {path: path for path in [*folders, *loaders] if os.path.exists(path)}
