"""The agent's workstation, inside a worker: a shell whose kubectl reaches the gateway, and nothing else."""

import socket
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s.cluster.lease import Lease
from netarena_gym.sandbox.jail import Limits
from netarena_gym.sandbox.monitor import RefusedError, SyscallMonitor
from netarena_gym.sandbox.seccomp import Call
from netarena_gym.sandbox.shell import Shell

API_ADDRESS = ("127.0.0.1", 6443)

# Deletion is immediate here, and kubectl's check that each object has gone is throttled to five a second.
_PREFERENCES = """\
apiVersion: kubectl.config.k8s.io/v1beta1
kind: Preference
defaults: [{command: delete, options: [{name: wait, default: "false"}]}]
"""
# kubectl is a Go program: it needs threads, and starts faster if it collects garbage only when short of memory.
_LIMITS = Limits(tasks=192, memory_mib=512)
_ENVIRONMENT = {"GOMAXPROCS": "2", "GOGC": "off", "GOMEMLIMIT": "128MiB"}

_NO_CONTAINERS = "no application code runs here; read the objects with get and describe"
_NO_WAITING = "nothing changes here but by your commands, so there is nothing to wait for"
NO_EDITOR = dict.fromkeys(["edit", "apply edit-last-applied"], "there is no editor; use patch, apply or replace")
_FLAGS_WITH_VALUES = ("-n", "--namespace", "--context", "--kubeconfig", "-s", "--server", "-v", "--request-timeout")


def _words(arguments: Iterable[str]) -> list[str]:
    """Return the arguments of a kubectl command line that are not flags or their values."""
    words, previous = [], ""
    for argument in arguments:
        if not argument.startswith("-") and previous not in _FLAGS_WITH_VALUES:
            words.append(argument)
        previous = argument
    return words


class KubectlMonitor(SyscallMonitor):
    """Refuses kubectl subcommands that cannot work here, and tells when a command waits for a late gateway.

    The refusals save an agent from waiting in vain, and are no part of the sandbox's security.

    Args:
        allowance: The most commands that the script may run.
        lease: The deadline that the gateway keeps renewing while it is not late.
        network: The shell's network namespace, whose connections lead to the gateway.
    """

    cannot_work: ClassVar[Mapping[str, str]] = {
        **NO_EDITOR,
        "proxy": "a command ends with its action; use kubectl itself",
        **dict.fromkeys(["exec", "logs", "attach", "cp", "port-forward", "top"], _NO_CONTAINERS),
        **dict.fromkeys(["wait", "rollout status"], _NO_WAITING),
    }
    """The reason why each refused subcommand cannot work."""

    def __init__(self, allowance: int, lease: Lease, network: NetworkNamespace) -> None:
        super().__init__(allowance)
        self._lease, self._network = lease, network

    def is_kept_waiting(self) -> bool:
        """Return whether the gateway is late while the command has a connection to it.

        If the gateway is late, the thread enters the command's network namespace to look, and stays there.
        """
        if not self._lease.has_lapsed:
            return False
        self._network.enter()
        with open("/proc/thread-self/net/sockstat") as counts:
            return "TCP: inuse 1 " not in counts.read()  # That one is the gateway's listener.

    def starting(self, program: str, call: Call) -> None:
        """Refuse a kubectl subcommand that cannot work here."""
        if program == "kubectl":
            words = _words(call.strings(call.arguments[1]))[1:]
            for subcommand in (" ".join(words[:1]), " ".join(words[:2])):
                if subcommand in self.cannot_work:
                    raise RefusedError(f"kubectl {subcommand} cannot work: {self.cannot_work[subcommand]}")


class Workstation:
    """The object in a worker that runs the agent's shell."""

    def __init__(self, parent_socket: int, lease: int) -> None:
        """Create the shell.

        The shell's network holds one listening socket. It is sent through `parent_socket` to the parent process, which
        answers on it as the API server, and renews the `Lease` whose descriptor is `lease`.
        """
        self._lease = Lease(lease)
        self._shell = Shell(_LIMITS)
        self._shell_network = NetworkNamespace()
        with socket.socket(fileno=parent_socket) as parent, socket.create_server(API_ADDRESS) as api_socket:
            socket.send_fds(parent, [b"."], [api_socket.fileno()])

    def reset_shell(self, kubeconfig: str) -> None:
        """Empty the shell's home folder, and put kubectl's configuration and preferences there."""
        self._shell.reset({"/etc/skel/.kube/config": kubeconfig, "/etc/skel/.kube/kuberc": _PREFERENCES})
        if complaint := self.run("cp -r /etc/skel/.kube ~", seconds=60, commands=1)["output"]:
            raise EmulatorError(f"kubectl could not be set up: {complaint}")

    def run(self, script: str, seconds: float, commands: int) -> dict[str, Any]:
        """Run a script in the agent's shell, within its limits. Return its output, time and count of commands."""
        monitor = self._monitor(commands)
        result = self._shell.run(
            script,
            node="workstation",
            network=self._shell_network.descriptor,
            seconds=seconds,
            monitor=monitor,
            environment=_ENVIRONMENT,
        )
        return {"output": result.output, "seconds": result.seconds, "commands": monitor.commands}

    def _monitor(self, commands: int) -> KubectlMonitor:
        """Return the monitor of a script that may run this many commands."""
        return KubectlMonitor(commands, self._lease, self._shell_network)
