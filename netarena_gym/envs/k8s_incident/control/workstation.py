"""The agent's workstation in an incident, inside a worker. Its kubectl can enter Pods."""

import contextlib
import os
from collections.abc import Mapping
from typing import ClassVar

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s.cluster.lease import Lease
from netarena_gym.envs.k8s.cluster.workstation import NO_EDITOR, KubectlMonitor, Workstation
from netarena_gym.envs.k8s_incident.control.ledger import PODS, WORKSTATION, Ledger, ScriptUsage
from netarena_gym.sandbox.monitor import RefusedError
from netarena_gym.sandbox.seccomp import Call

_PRINTING_SECONDS = 0.5  # For kubectl to print the output of a program that has used up the time.


class _SharingMonitor(KubectlMonitor):
    """Holds a script to its limits together with what it runs in Pods."""

    cannot_work: ClassVar[Mapping[str, str]] = {
        **NO_EDITOR,
        **dict.fromkeys(
            ["proxy", "port-forward", "attach", "cp", "run", "debug"], "use kubectl exec in a Pod that runs"
        ),
        "top": "there are no metrics",
    }

    def __init__(self, allowance: int, lease: Lease, network: NetworkNamespace, ledger: Ledger) -> None:
        super().__init__(allowance, lease, network)
        self._ledger, self._whole_allowance = ledger, allowance

    def starting(self, program: str, call: Call) -> None:
        """Refuse a kubectl that would wait for ever, and note where its output goes."""
        super().starting(program, call)
        if program == "kubectl":
            words = list(call.strings(call.arguments[1]))
            if {"-w", "--watch", "--watch-only"}.intersection(words[: [*words, "--"].index("--")]):
                raise RefusedError("there is nothing to watch: each change takes effect at once")
            with contextlib.suppress(FileNotFoundError):
                is_joined = len({os.readlink(f"/proc/{call.pid}/fd/{stream}") for stream in (1, 2)}) == 1
                self._ledger[WORKSTATION] = self._ledger[WORKSTATION]._replace(joins_streams=is_joined)

    def charge(self) -> None:
        """Count one command, against what the Pods have left of the allowance."""
        self._allowance = self._whole_allowance - self._ledger[PODS].commands
        super().charge()
        self._ledger[WORKSTATION] = self._ledger[WORKSTATION]._replace(commands=self.commands)

    def seconds_elsewhere(self, own_seconds: float) -> float:
        """Note the script's own time, and return that of its programs in Pods."""
        self._ledger[WORKSTATION] = ScriptUsage(own_seconds, *self._ledger[WORKSTATION][1:])
        return max(0.0, self._ledger[PODS].seconds - _PRINTING_SECONDS)


class IncidentWorkstation(Workstation):
    """A workstation that shares each script's limits with the Pods. `ledger` is the descriptor of a `Ledger`."""

    def __init__(self, parent_socket: int, lease: int, ledger: int) -> None:
        super().__init__(parent_socket, lease)
        self._ledger = Ledger(ledger)

    def _monitor(self, commands: int) -> KubectlMonitor:
        """Return the monitor of a script that may run this many commands."""
        return _SharingMonitor(commands, self._lease, self._shell_network, self._ledger)
