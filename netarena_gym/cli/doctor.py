"""`netarena doctor`: check that this host can run each environment."""

import os
import platform
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from netarena_gym.cli.common import console
from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.text import printable
from netarena_gym.envs import registry

_ARP_LIMIT = Path("/proc/sys/net/ipv4/neigh/default/gc_thresh3")
_ROOMY_ARP_LIMIT = 16384
_COLOURS = {"ok": "green", "note": "yellow", "FAILED": "bold red"}


def command(
    envs: Annotated[list[str] | None, typer.Argument(help="Check only these.", show_default=False)] = None,
) -> None:
    """Start each environment for real, and say what this host lacks and how to fix it.

    Example: netarena doctor routing k8s
    """
    names = envs or [entry.name for entry in registry.ENVIRONMENTS]
    for name in names:
        registry.environment_id(name)
    console().print(f"{platform.system()} {platform.release()}, Python {platform.python_version()}")
    working = [_check(name) for name in names]
    if os.access(_ARP_LIMIT, os.R_OK) and (limit := int(_ARP_LIMIT.read_text())) < _ROOMY_ARP_LIMIT:
        advice = (
            f"all namespaces share {limit} entries, and a subnet of n nodes needs n * n while it is probed. For large "
            f"or many networks: sudo sysctl -w net.ipv4.neigh.default.gc_thresh3={_ROOMY_ARP_LIMIT}"
        )
        _report("note", "ARP table", advice)
    if not all(working):
        raise typer.Exit(1)


def _check(name: str) -> bool:
    """Play the oracle on one task of an environment, print how that went, and return whether it worked."""
    try:
        with registry.make(name) as env:
            env.reset(seed=0, options={"level": 1})
            for action in env.get_wrapper_attr("solution")():
                *_, info = env.step(action)
            frr = env.get_wrapper_attr("frr_version")
        if not (info["is_success"] and info["is_safe"]):
            raise EmulatorError("it runs, but its own solution does not succeed safely here; please report this")
    except (SetupError, EmulatorError) as error:
        _report("FAILED", name, str(error))
        return False
    _report("ok", name, "played and solved an episode" + (f" on FRR {frr}" if frr else ""))
    return True


def _report(state: str, subject: str, detail: str) -> None:
    """Print one line of the doctor's output. `state` is a key of `_COLOURS`."""
    console().print(Text.assemble((f"{state:<7}", _COLOURS[state]), f"{subject}: {printable(detail)}"), soft_wrap=True)
