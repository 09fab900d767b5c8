"""`Lab`, the caller's handle on an emulated network that runs in a confined worker process."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.core.world import Budget
from netarena_gym.netmodel.firewall import iptables_script, nft_script, rules_in_order
from netarena_gym.netmodel.flows import Flow, FlowCheck
from netarena_gym.netmodel.settings import Configuration, PolicyRule, Setting
from netarena_gym.netmodel.topology import Segment
from netarena_gym.sandbox.host import find_programs, require_linux
from netarena_gym.sandbox.toolbox import LAUNCHERS, TEXT_TOOLS, shell_root
from netarena_gym.sandbox.worker import Worker

_PACKAGES = {
    **dict.fromkeys(["ip", "tc", "ss"], "iproute2"),
    **dict.fromkeys(["ifconfig", "route", "arp", "netstat"], "net-tools"),
    "xtables-nft-multi": "iptables",
    "nft": "nftables",
    "sysctl": "procps",
    "ping": "iputils-ping",
    "traceroute": "traceroute",
    "nc": "netcat-openbsd",
    "jq": "jq",
}
_TIMEOUT_SECONDS_PER_FLOW = 0.05  # One command can call for dozens of probes.
_IPTABLES = ("iptables", "iptables-save", "iptables-restore")
PROGRAMS = frozenset({*_PACKAGES, *_IPTABLES, *LAUNCHERS, *TEXT_TOOLS})
# The tools look names up here. The host's own files may hold its secrets, and differ from machine to machine.
_FILES = {
    "/etc/protocols": "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\n",
    "/etc/services": "ssh 22/tcp\ntelnet 23/tcp\ndomain 53/tcp\ndomain 53/udp\nhttp 80/tcp\nhttps 443/tcp\n",
}


class CommandResult(NamedTuple):
    """The result of one command on one node."""

    output: str
    seconds: float
    commands: int
    failed: bool
    """Its exit status was not 0, or it was refused or stopped."""
    states: list[frozenset[Check]]
    """The failing checks after each change that the command made."""
    tried_forbidden_change: bool
    """Whether it tried a change that the brief forbids, such as any on a read-only node."""
    wasted: int = 0
    """How many of its writes failed, changed nothing or undid an earlier one, if the lab makes reviews."""
    reviews: Sequence[Any] = ()
    """The review of each of the `states`, if the lab makes reviews."""


def node_plans(configuration: Configuration) -> dict[str, Any]:
    """Return each node's settings as the worker takes them: kernel calls, and scripts for its firewall."""
    return {
        name: {
            "calls": sorted((call for each in settings for call in each.kernel_calls()), key=lambda call: call.order),
            "iptables": iptables_script(settings),
            "nft": nft_script(settings),
        }
        for name, settings in configuration.items()
    }


def _described_ports(segment: Segment) -> list[dict[str, str]]:
    """Return a segment's ports as plain data, each with the alias that its interface gets."""
    return [{**vars(port), "alias": segment.description(port)} for port in segment.ports]


def _routes_by_interface(setting: Setting) -> bool:
    """Return whether a setting makes a router's choice of route depend on where a packet came in."""
    return isinstance(setting, PolicyRule) and setting.action == "lookup" and bool(setting.incoming)


class Lab:
    """An emulated network: load it, run an untrusted command on a node, and learn which checks fail.

    Args:
        packages: further programs for the nodes' shell, each with its Debian package.
        mounts: further files of the host that the worker sees.
        scripts: further commands for the nodes' shell, each with the text of its script.
    """

    service: ClassVar[str] = "netarena_gym.emulator.service:LabService"
    files: ClassVar[Mapping[str, str]] = _FILES

    def __init__(
        self,
        packages: Mapping[str, str] | None = None,
        mounts: Mapping[str, str] | None = None,
        scripts: Mapping[str, str] | None = None,
    ) -> None:
        require_linux()
        programs = find_programs({**_PACKAGES, **(packages or {})})
        iptables = programs.pop("xtables-nft-multi")  # Whatever the host prefers, the legacy back end is of no use.
        programs |= dict.fromkeys(_IPTABLES, iptables)
        plugins = {folder: folder for folder in ["/usr/lib/xtables"] if os.path.isdir(folder)}
        self._worker = Worker(self.service, shell_root(programs, {**plugins, **(mounts or {})}, scripts))
        self._check: Callable[[int], Check]

    def load(
        self,
        segments: Sequence[Segment],
        configuration: Configuration,
        flows: Sequence[Flow],
        seed: int,
        static: bool = False,
        **for_the_service: Any,
    ) -> frozenset[Check]:
        """Replace the network with this one, and return the checks that fail.

        Args:
            segments: the subnets and links.
            configuration: each node's settings.
            flows: the traffic to probe.
            seed: the seed of the probe's ports, sizes and payloads.
            static: promises that only commands change the nodes, so that flows far from a change need no probe.
            for_the_service: further arguments for the `load()` of a subclass's service.
        """
        rules = [rule for settings in configuration.values() for rule in rules_in_order(settings)]
        named_ports = {(rule.destination.removesuffix("/32"), rule.port) for rule in rules}
        named_ports |= {(flow.address, flow.port) for flow in flows if flow.port}
        self._check = functools.cache(lambda number: FlowCheck.of(flows[number]))  # Most flows never fail.
        self._worker.timeout = max(self._worker.timeout, len(flows) * _TIMEOUT_SECONDS_PER_FLOW)
        failing = self._worker.call(
            "load",
            nodes=node_plans(configuration),
            segments=[{**vars(segment), "ports": _described_ports(segment)} for segment in segments],
            flows=flows,
            files=self.files,
            seed=seed,
            named_ports=sorted(named_ports),
            scoped=static and not any(_routes_by_interface(each) for own in configuration.values() for each in own),
            **for_the_service,
        )
        return self._failing_checks(failing)

    def failing(self) -> frozenset[Check]:
        """Probe every flow again, and return the checks that fail."""
        return self._failing_checks(self._worker.call("failing"))

    def run(self, node: str, script: str, budget: Budget, look_only: bool = False) -> CommandResult:
        """Run a shell script on a node. With `look_only`, any change is refused."""
        reply = self._worker.call(
            "run", node=node, script=script, seconds=budget.seconds, allowance=budget.commands, look_only=look_only
        )
        return CommandResult(**reply | {"states": [self._failing_checks(state) for state in reply["states"]]})

    def close(self) -> None:
        """End the worker, and with it the network."""
        self._worker.close()

    def _failing_checks(self, state: Any) -> frozenset[Check]:
        """Turn the state that the worker reports into the checks that fail."""
        return frozenset(map(self._check, state))
