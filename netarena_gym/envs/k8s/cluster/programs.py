"""Finding kubectl, kube-apiserver, etcd and CoreDNS, and fetching them from conda-forge."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from netarena_gym.core.errors import SetupError

_PACKAGES = {
    "kubectl": ("kubernetes-client", "1.34.3"),
    "kube-apiserver": ("kubernetes-server", "1.34.3"),
    "etcd": ("etcd", "3.4.16"),
    "coredns": ("coredns", "1.8.4"),
}
PROGRAMS = tuple(_PACKAGES)
BASIC = ("kubectl", "kube-apiserver", "etcd")
"""The programs that both Kubernetes environments need. Only incidents need CoreDNS."""


def variable(program: str) -> str:
    """Return the name of the environment variable that points to a user's own copy of a program."""
    return "NETARENA_" + program.upper().replace("-", "_")


def cached(program: str) -> Path:
    """Return the path at which `fetch()` keeps a program."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "netarena")
    home = os.environ.get("NETARENA_CACHE") or default
    return Path(home).absolute() / f"{program}-{_PACKAGES[program][1]}" / program


def find_programs(wanted: Sequence[str] = BASIC) -> dict[str, str]:
    """Return each program's path. `PATH` is not searched: another version's output would change the observations."""
    if absent := missing(wanted):
        raise SetupError(
            f"The Kubernetes environment needs {', '.join(absent)}. Fix: netarena setup "
            f"(or point {', '.join(map(variable, absent))} to your own)"
        )
    return {program: _chosen(program) or str(cached(program)) for program in wanted}


def missing(wanted: Sequence[str] = PROGRAMS) -> list[str]:
    """Return the programs that are neither in the cache nor given by an environment variable."""
    return [program for program in wanted if not _chosen(program) and not os.access(cached(program), os.X_OK)]


def fetch() -> None:
    """Put the missing programs in the cache. Each appears whole or not at all, so an interrupted run is harmless."""
    if not missing():
        return
    cache = cached("kubectl").parents[1]
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "setup.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (wanted := missing()):
            return
        for leftover in cache.glob("download-*"):
            shutil.rmtree(leftover)
        with tempfile.TemporaryDirectory(prefix="download-", dir=cache) as scratch:
            try:
                asyncio.run(_install(wanted, Path(scratch)))
            except Exception as error:  # rattler's errors have no common base.
                raise SetupError(
                    f"Could not fetch {', '.join(wanted)} from conda-forge: {error}. "
                    f"Fix: check the network and run it again, or point {', '.join(map(variable, wanted))} to your own"
                ) from None
            for program in wanted:
                cached(program).parent.mkdir(exist_ok=True)
                Path(scratch, "prefix", "bin", program).chmod(0o755)  # The sandbox may run as another user.
                os.replace(Path(scratch, "prefix", "bin", program), cached(program))


async def _install(programs: list[str], scratch: Path) -> None:
    """Install the programs' conda packages into `scratch/prefix`."""
    import rattler

    pins = dict(_PACKAGES[program] for program in programs)
    records = await rattler.solve(
        ["conda-forge"],
        [f"{package} =={version}" for package, version in pins.items()],
        gateway=rattler.Gateway(cache_dir=scratch / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    # They are Go programs that need the C library at most, so their dependencies (a kubelet among them) are left out.
    records = [record for record in records if record.name.normalized in pins]
    await rattler.install(records, scratch / "prefix", cache_dir=scratch / "packages", execute_link_scripts=False)


def _chosen(program: str) -> str | None:
    """Return the path of the user's own copy of a program, or None if its variable is not set."""
    if not (given := os.environ.get(variable(program))):
        return None
    if not (path := shutil.which(os.path.expanduser(given))):
        raise SetupError(f"{variable(program)} is {given!r}, which is not a program. Fix: correct it, or unset it")
    return os.path.realpath(path)
