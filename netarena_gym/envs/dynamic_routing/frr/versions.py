"""The host's FRR, and all that depends on its version.

The rest of the code uses only the statements and the JSON keys that every supported version has.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from netarena_gym.core.errors import SetupError
from netarena_gym.envs.dynamic_routing.frr.paths import CLOCK_LIBRARY, DAEMONS, VTYSH
from netarena_gym.sandbox.host import find_programs

_OLDEST, _NEWEST_MAJOR = (8, 4), 10
MGMTD, _FIRST_WITH_MGMTD = "mgmtd", (10, 0)  # From here, zebra's interfaces and lists are configured through it.
MGMTD_DELAY_SECONDS = 0.055  # It sends zebra its configuration 50 ms after zebra has connected, by the real clock.
_PLAIN_ROUTES = "no zebra nexthop kernel enable\n"  # Or each route shows a number that depends on timing.

_MGMT_VERBS = (
    *("commit", "create-config", "delete-config", "edit", "load-config", "remove-config", "replace-config"),
    *("rollback", "rpc", "save-config", "set-config"),
)
_IN_PLAIN = "AS numbers are written as plain numbers here"
REFUSED_COMMANDS = {
    # One of these can make any number of changes, in a form that is neither counted nor checked.
    **{f"mgmt {verb}": "mgmtd's datastores are closed here; use the usual configuration lines" for verb in _MGMT_VERBS},
    # The notation changes what AS-path expressions match, and how the running configuration prints its neighbours.
    **dict.fromkeys(["router bgp #.#", "router bgp * as-notation", "router bgp * * * as-notation"], _IN_PLAIN),
    **dict.fromkeys(["neighbor * remote-as #.#", "neighbor * local-as #.#"], _IN_PLAIN),
    **dict.fromkeys(["neighbor * interface remote-as #.#", "neighbor * interface * remote-as #.#"], _IN_PLAIN),
    # mgmtd would store these and say nothing.
    **dict.fromkeys(["ip route * *", "ipv6 route * *"], "staticd is not running"),
    "router rip": "ripd is not running",
    "zebra test metaq": "zebra must go on installing routes",
}
"""The first words of commands that FRR has gained or moved since 8.4, and that could mislead the grader or the agent.

Each has its message. `*` is any word, and `#` any number. They are refused on every version.
"""
LATER_DELAYS = (
    *("advertisement-delay", "bgp advertisement-delay", "bgp default-originate timer", "bgp suppress-fib-pending"),
    "ip ospf graceful-restart hello-delay",
)
"""The timers that FRR has gained since 8.4, and that hold back what later lines do."""


@dataclass(frozen=True)
class Frr:
    """A supported installation of FRR, and the way to run it.

    Attributes:
        version: Its version, such as `8.4.4` or `10.3`.
        vtysh_forks: Whether `vtysh -f` starts a process for each daemon, unless it is told not to.
    """

    version: str
    vtysh_forks: bool = False

    def __post_init__(self) -> None:
        if self._release < _OLDEST or self._release[0] > _NEWEST_MAJOR:
            raise SetupError(
                f"This environment needs FRR {_OLDEST[0]}.{_OLDEST[1]} to {_NEWEST_MAJOR}.x, and this is "
                f"{self.version}. Fix: use Debian 12 or 13, or Ubuntu 24.04 or 26.04, which have one."
            )

    @property
    def _release(self) -> tuple[int, ...]:
        """The major and the minor version."""
        return tuple(map(int, self.version.split(".")[:2]))

    @property
    def managers(self) -> tuple[str, ...]:
        """The daemons that every router needs beside those of its task."""
        return (MGMTD,) if self._release >= _FIRST_WITH_MGMTD else ()

    def mounts(self) -> dict[str, str]:
        """Return the programs and libfaketime to mount in the worker, or raise `SetupError` if the host lacks one."""
        daemons = {f"{DAEMONS}/{name}": f"{DAEMONS}/{name}" for name in ("zebra", "ospfd", "bgpd", *self.managers)}
        if not all(map(os.path.isfile, daemons)):
            raise _lacks("frr")
        if not (clock := _clock_library()):
            raise _lacks("libfaketime")
        return {**daemons, VTYSH: find_programs({"vtysh": "frr"})["vtysh"], CLOCK_LIBRARY: clock}

    def scripts(self) -> dict[str, str]:
        """Return the nodes' `vtysh`. It stays one process, so that a file's lines are counted and graded in order."""
        return {"vtysh": f'#!/bin/bash\nexec -a vtysh {VTYSH}{" --no-fork" * self.vtysh_forks} "$@"\n'}

    def configuration(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Return the file of each daemon that a router must run, given its task's text for zebra and each protocol."""
        # mgmtd reads zebra's file, and each of the two takes the lines that are its own.
        return {**dict.fromkeys(self.managers, ""), **texts, "zebra": _PLAIN_ROUTES + texts["zebra"]}


def installed_frr() -> Frr:
    """Return the host's FRR, or raise `SetupError` if it has none, or one that is not supported."""
    if not os.path.isfile(f"{DAEMONS}/zebra"):
        raise _lacks("frr" if _clock_library() else "frr libfaketime")
    if not (version := installed_version()):
        raise SetupError(f"`{DAEMONS}/zebra --version` names no version. Fix: sudo apt-get install --reinstall frr")
    return Frr(version, vtysh_forks="--no-fork" in _output(find_programs({"vtysh": "frr"})["vtysh"], "--help"))


def installed_version() -> str | None:
    """Return the version of the host's FRR, supported or not, or None if it has none."""
    match = re.search(r"version (\d+(?:\.\d+)+)", _output(f"{DAEMONS}/zebra", "--version"))
    return match[1] if match else None


def _output(*command: str) -> str:
    """Return what a program prints, or "" if it cannot be started."""
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout
    except (FileNotFoundError, PermissionError):
        return ""


def _clock_library() -> str | None:
    """Return the path of the host's libfaketime, if it has one."""
    folders = [f"/usr/lib/{os.uname().machine}-linux-gnu", "/usr/lib64", "/usr/lib"]
    return next(filter(os.path.isfile, (f"{folder}/faketime/libfaketimeMT.so.1" for folder in folders)), None)


def _lacks(packages: str) -> SetupError:
    """Return the error for a host without these Debian packages."""
    return SetupError(f"This environment lacks a package. Fix: sudo apt-get install {packages}")
