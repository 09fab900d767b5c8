"""A lab whose routers run FRR."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.core.world import Budget
from netarena_gym.emulator.lab import CommandResult, Lab
from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.frr.paths import ACCOUNTS
from netarena_gym.envs.dynamic_routing.frr.versions import installed_frr
from netarena_gym.envs.dynamic_routing.simulator.tables import RouteEntry
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.symptoms import node_order
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.settings import Address, Configuration, Mtu, Route, Setting, Sysctl
from netarena_gym.netmodel.topology import Segment
from netarena_gym.netmodel.tunables import LONG_TTL, MAX_ROUTERS_AT_USUAL_TTL
from netarena_gym.sandbox.host import require_linux

_CONVERGES = Check("convergence", (), "routing must converge")
VTYSH_FILES = {
    **ACCOUNTS,
    "/etc/frr/vtysh.conf": "frr defaults datacenter\nusername root nopassword\nno service integrated-vtysh-config\n",
}
_TIMEOUT_SECONDS = 3600.0  # Each change of a command may keep a large network converging for hundreds of ticks.


def stays_up(one: str, other: str) -> Check:
    """Return the check that these routers' adjacency or session stays up. A loss or reset fails it for one verdict."""
    routers = tuple(sorted([one, other], key=node_order))
    return Check("session", routers, f"{'--'.join(routers)} must stay up")


class RouterReading(NamedTuple):
    """The routers' configurations in one state of the network, and the writes that led there, for the auditor."""

    configurations: Mapping[str, Mapping[str, str]]
    """For each router that may have changed, the running configuration of each daemon, and the kernel's links."""
    writes: Sequence[str] = ()
    """The lines that have tried to configure that router since the state before. A link command is an empty line."""


class FrrLab(Lab):
    """A lab that runs FRR on its routers, and grades their routes, sessions and daemons as well as flows.

    Attributes:
        readings: One for each state that the worker has reported since the last `start()` or `run()` began.
    """

    service = "netarena_gym.envs.dynamic_routing.frr.service:FrrService"
    files = {**Lab.files, **VTYSH_FILES}  # noqa: RUF012

    def __init__(self) -> None:
        require_linux()
        self._frr = installed_frr()
        super().__init__(mounts=self._frr.mounts(), scripts=self._frr.scripts())
        self._worker.timeout = _TIMEOUT_SECONDS
        self.readings: list[RouterReading] = []

    def start(self, task: DynamicRoutingTask) -> frozenset[Check]:
        """Replace the network with the task's broken one, let it converge, and return the checks that fail."""
        self._checks, self.readings = task.checks(), []
        wiring, routers = self._checks.wiring, task.broken()
        self._owners = wiring.owners | {router.loopback: name for name, router in routers.items()}
        daemons = {name: {each: router.text(each) for each in router.daemons} for name, router in routers.items()}
        for name, texts in daemons.items():
            daemons[name] = self._frr.configuration({**texts, "zebra": _labels(wiring, name) + texts["zebra"]})
        settings = _kernel_settings(task.segments, routers)
        return self.load(task.segments, settings, task.flows(), task.probe_seed, daemons=daemons)

    def run(self, node: str, script: str, budget: Budget, look_only: bool = False) -> CommandResult:
        """Run a command, and report each resulting state twice: with its lost sessions, and then without them.

        A session's check thus holds again after each loss, so a second reset counts as a new violation.
        """
        self.readings = []
        run = super().run(node, script, budget, look_only)
        lasting = [frozenset(check for check in state if check.kind != "session") for state in run.states]
        states = [each for pair in zip(run.states, lasting, strict=True) for each in pair]
        return run._replace(
            states=states, reviews=[each for read in self.readings for each in (read, RouterReading({}))]
        )

    def _failing_checks(self, state: Any) -> frozenset[Check]:
        """Store the configurations in a state that the worker reports, and return the checks that fail in it."""
        self.readings.append(RouterReading(state["configurations"], state["writes"]))
        ended = {Check("daemon", (node,), f"{daemon} must keep running on {node}") for node, daemon in state["ended"]}
        if not state["converged"]:  # Whatever holds at this moment does so by chance, so every check fails.
            return frozenset({_CONVERGES, *ended, *self._checks.flows, *self._checks.routes})
        tables = {
            name: {
                prefix: RouteEntry(protocol, frozenset(self._owners.get(gateway, "") for gateway in gateways))
                for prefix, protocol, gateways in reversed(routes)  # The kernel lists the one that it uses first.
            }
            for name, routes in state["routes"].items()
        }
        lost = {stays_up(router, self._owners.get(address, router)) for router, address in state["lost_sessions"]}
        return super()._failing_checks(state["flows"]) | self._checks.failing(tables) | ended | lost


def _kernel_settings(segments: Sequence[Segment], routers: Mapping[str, RouterConfig]) -> Configuration:
    """Return the settings that FRR does not make: addresses, MTUs, forwarding, and the hosts' default routes."""
    settings: dict[str, list[Setting]] = {
        name: [Sysctl(name="ip_forward", on=True), *router.all(Mtu)] for name, router in routers.items()
    }
    for segment in segments:
        for port in segment.ports:
            settings.setdefault(port.node, []).append(Address(dev=port.dev, cidr=segment.cidr(port)))
        for host in segment.hosts:
            settings[host.node].append(Route(prefix=ANYWHERE, via=segment.gateway.address, dev=host.dev))
    ttl = LONG_TTL if len(routers) > MAX_ROUTERS_AT_USUAL_TTL else ()
    return {name: (*own, *ttl) for name, own in settings.items()}


def _labels(wiring: Wiring, router: str) -> str:
    """Return the configuration that describes each of a router's interfaces by its subnet and its far end."""
    labels = [(end.dev, f"to {end.peer} {end.subnet} local {end.address}") for end in wiring.ends[router]]
    labels += [(lan.gateway.dev, f"{lan.name} {lan.subnet}") for lan in wiring.lans_of[router]]
    return "".join(f"interface {dev}\ndescription {label}\nexit\n" for dev, label in labels)
