"""`IncidentLab`, the caller's handle on a running site."""

from collections.abc import Mapping, Sequence
from socket import AF_INET, AF_INET6
from typing import Any

from netarena_gym.core.world import Budget
from netarena_gym.emulator.lab import Lab
from netarena_gym.envs.dynamic_routing.frr.lab import VTYSH_FILES
from netarena_gym.envs.dynamic_routing.frr.versions import Frr, installed_frr
from netarena_gym.envs.incident.config.files import file_texts
from netarena_gym.envs.incident.config.items import router_config
from netarena_gym.envs.incident.config.kernel import TrackedFlow
from netarena_gym.envs.incident.config.scripts import native_script, xtables_script
from netarena_gym.envs.incident.intents import Lookup, Usage
from netarena_gym.envs.incident.lab import tools
from netarena_gym.envs.incident.lab.wire import DNSMASQ_PROGRAM, Attempt, Dial, Query
from netarena_gym.envs.incident.task import IncidentTask
from netarena_gym.netmodel.base import ApplyOrder, BaseSetting, KernelCall
from netarena_gym.netmodel.topology import Segment
from netarena_gym.sandbox.host import find_programs, require_linux

_TIMEOUT_SECONDS = 3600.0  # Each change of a command may keep a large site converging for hundreds of ticks.
_LOGGING = "log file /run/log/frr.log informational\n"


def dial_of(usage: Usage) -> Dial:
    """Return the dial that makes a use of a service."""
    return Dial(usage.source, usage.address, usage.protocol, usage.port, usage.source_port)


def query_of(lookup: Lookup) -> Query:
    """Return the query that makes a lookup."""
    return Query(lookup.node, lookup.name, lookup.record)


def feeds_of(task: IncidentTask) -> list[Usage]:
    """Return the feeds that are tried in the live network too, because a fault is in their conntrack entries."""
    is_tracked = any(isinstance(item, TrackedFlow) for fault in task.faults for item in fault.added)
    return [usage for usage in task.intents.usages if usage.source_port and is_tracked]


class IncidentLab(Lab):
    """A lab that runs a site. It returns what the worker has measured, and leaves the judging to its caller."""

    service = "netarena_gym.envs.incident.lab.service:IncidentService"
    files = {**Lab.files, **VTYSH_FILES, **tools.FILES}  # noqa: RUF012

    def __init__(self) -> None:
        require_linux()
        self._frr = installed_frr()
        found = find_programs(tools.PACKAGES | tools.BEHIND_THE_SCENES)
        mounts = {f"/bin/{name}.real": found[name] for name in ("dig", "tcpdump")} | {DNSMASQ_PROGRAM: found["dnsmasq"]}
        mounts |= {f"/bin/{name}": found["xtables-nft-multi"] for name in tools.IP6TABLES}
        super().__init__(tools.PACKAGES, self._frr.mounts() | mounts, tools.SCRIPTS | self._frr.scripts())
        self._worker.timeout = _TIMEOUT_SECONDS

    def start(self, task: IncidentTask, attempts: Sequence[Attempt], classes: Mapping[str, Any]) -> Any:
        """Replace the site with the task's broken one, let it converge, and return its state."""
        items, intents = task.broken(), task.intents
        cabled = [segment for segment in task.segments if segment.name not in task.tunnels]
        return self._worker.call(
            "load",
            nodes={name: _node_plan(task, name, own) for name, own in items.items()},
            healthy={fault.node: _node_plan(task, fault.node, task.healthy[fault.node]) for fault in task.faults},
            segments=[_cabling(number, segment) for number, segment in enumerate(cabled)],
            daemons={name: texts for name, own in items.items() if (texts := _daemon_texts(own, self._frr))},
            files=self.files,
            own_files={name: file_texts(own) for name, own in items.items()},
            writable=[name for name in task.nodes if name not in task.read_only],
            tracked=[
                (name, item.add()) for name, own in items.items() for item in own if isinstance(item, TrackedFlow)
            ],
            services=[
                (name, AF_INET6 if ":" in address else AF_INET, service.protocol, service.low)
                for name, node in task.inventory.items()
                for address in node.addresses
                for service in node.services
            ],
            attempts=attempts,
            dials=[*map(dial_of, intents.usages)],
            queries=[*map(query_of, intents.lookups)],
            feeds=[*map(dial_of, feeds_of(task))],
            standby={name: _ends(task, name) for name in intents.standby_links},
            **classes,
        )

    def set_traffic(self, usages: Sequence[Usage], lookups: Sequence[Lookup]) -> None:
        """Say what the site's users do, for counters, logs and captures to show."""
        self._worker.call("set_traffic", dials=[*map(dial_of, usages)], queries=[*map(query_of, lookups)])

    def execute(self, node: str, script: str, budget: Budget, look_only: bool) -> Any:
        """Run a shell script on a node, and return the fields of a `CommandResult` with the worker's own states."""
        arguments = {"seconds": budget.seconds, "allowance": budget.commands, "look_only": look_only}
        return self._worker.call("run", node=node, script=script, **arguments)

    def changed_groups(self) -> list[object]:
        """Return each group of the kernel's settings that differs from the start, with its node."""
        return list(self._worker.call("changed_groups"))

    def drill(self, task: IncidentTask) -> Any:
        """Fail each redundant link in turn, and return what is measured meanwhile."""
        return self._worker.call("drill", links=[_ends(task, name) for name in task.intents.redundant_links])


def _cabling(number: int, segment: Segment) -> dict[str, Any]:
    """Return a segment as the worker builds it: with a short name for its switch, and with no aliases."""
    ports = [{**vars(port), "alias": ""} for port in segment.ports]
    return {"name": f"s{number}", "switched": segment.switched, "ports": ports}


def _ends(task: IncidentTask, link: str) -> list[tuple[str, str]]:
    """Return the node and the interface at each end of a link."""
    return [(port.node, port.dev) for port in task.segment(link).ports]


def _node_plan(task: IncidentTask, node: str, items: Sequence[object]) -> dict[str, Any]:
    """Return a node's kernel calls and the scripts of its firewall."""
    calls = [call for item in items if isinstance(item, BaseSetting) for call in item.kernel_calls()]
    own = (port for segment in task.segments for port in segment.hosts if port.node == node)
    calls += [KernelCall(ApplyOrder.LINK, "netlink.send_single_segments", {"dev": port.dev}) for port in own]
    scripts = {stack: xtables_script(items, stack) for stack in ("iptables", "ip6tables")}
    # A tunnel's index follows from its turn, and must be the same whether or not a fault has altered the tunnel.
    calls.sort(key=lambda call: (call.order, call.arguments["name"] if call.order is ApplyOrder.TUNNEL else ""))
    return {"calls": calls, "nft": native_script(items), **scripts}


def _daemon_texts(items: Sequence[object], frr: Frr) -> dict[str, str]:
    """Return the configuration of each of a node's FRR daemons, or nothing if it runs no routing protocol."""
    config = router_config(items)
    texts = {daemon: _LOGGING + config.text(daemon) for daemon in config.daemons}
    return frr.configuration(texts) if len(texts) > 1 else {}
