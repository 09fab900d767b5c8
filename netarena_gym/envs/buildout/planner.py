"""The planner, which gives each kind of request the means to look at the network, state intents and plan changes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from netarena_gym.envs.buildout.steps import Settings, Step
from netarena_gym.envs.buildout.task import ChangeRequest, merged_intents
from netarena_gym.envs.linux.blueprint import POSITION_STEP
from netarena_gym.envs.linux.intents import Intent, flow
from netarena_gym.envs.linux.policy import NetworkService, SecurityPolicy
from netarena_gym.envs.linux.sampling import DoesNotApplyError, pick
from netarena_gym.netmodel.firewall import FirewallRule, rules_in_order
from netarena_gym.netmodel.settings import Setting
from netarena_gym.netmodel.simulator import Journey, Simulator
from netarena_gym.netmodel.topology import Port, Segment

T = TypeVar("T")
SettingT = TypeVar("SettingT", bound=Setting)

# None of these is a port of the site's policy.
_TCP = [
    NetworkService("tcp", port) for port in (25, 389, 636, 873, 1433, 2049, 3000, 5000, 5672, 6443, 9090, 9092, 27017)
]
_UDP = [NetworkService("udp", port) for port in (69, 161, 1194, 2055, 4500, 51820)]
OTHER_PORTS = (NetworkService("tcp", 0), NetworkService("udp", 0))
"""The services that stand for every TCP or UDP port on which no named service runs."""


class Planner:
    """A working network, and the requests that have been planned on it so far.

    A kind of request calls `expect()`, `ask()` and `change()`, or the helpers built on them, and ends with `request()`.

    Args:
        policy: The site's security policy, which also holds the blueprint of the network and the random generator.

    Attributes:
        lans: The subnets that a request may name.
        start: Each node's settings at the start of the episode.
        network: A simulator of the network as it will be after every step planned so far.
    """

    def __init__(self, policy: SecurityPolicy) -> None:
        self.plan, self.policy, self.rng = policy.plan, policy, policy.rng
        self.lans = self.plan.open_lans
        self.start = dict(self.plan.configuration())
        self.requests: list[ChangeRequest] = []
        self.network = Simulator(self.plan.cabling.segments, self.start)
        self._services = self.rng.sample([*_TCP, *_UDP], len(_TCP) + len(_UDP))
        self._running: list[Intent] = []
        self._asked: list[Intent] = []
        self._steps: list[Step] = []

    # Looking at the network.

    def pick(self, choices: Iterable[T]) -> T:
        """Return a random choice, or raise `DoesNotApplyError` if there is none."""
        return pick(self.rng, choices)

    @property
    def outside(self) -> Segment:
        """The subnet that stands for the internet. Raises `DoesNotApplyError` if the network has none."""
        return self.pick(filter(None, [self.plan.cabling.outside]))

    @property
    def unguarded(self) -> list[Segment]:
        """The subnets other than the one that the site's firewall guards."""
        return self.policy.others

    def hosts(self, lan: Segment) -> list[Port]:
        """Return a subnet's hosts, without the one that is quarantined."""
        return [port for port in lan.hosts if port.node != self.plan.quarantined]

    def intents(self) -> list[Intent]:
        """Return all intents so far. Of two for the same flow, the later counts."""
        return [*merged_intents(self.plan.intents, self.requests), *self._running, *self._asked]

    def settings(self, node: str, kind: type[SettingT], where: Callable[[SettingT], object] = bool) -> list[SettingT]:
        """Return the settings of one type that a node has after the steps so far, and that satisfy `where`."""
        return [item for item in self.network.node(node).settings if isinstance(item, kind) and where(item)]

    def journey(self, lan: Segment, server: Port, service: NetworkService | None = None) -> Journey:
        """Simulate a ping, or a call to `service`, from the first host of `lan` to `server`."""
        return self.network.journey(flow(self.intent([lan], server.node, service), self.hosts(lan)[0], server))

    # Stating intents.

    def intent(
        self, sources: Iterable[Segment], target: str, service: NetworkService | None = None, **fields: Any
    ) -> Intent:
        """Build an intent for pings, or calls to `service`, from some subnets to a host or a subnet."""
        ends = {"sources": [lan.name for lan in sources], "target": target, "without": self.plan.quarantined}
        return Intent.model_validate({**ends, **(service._asdict() if service else {"protocol": "icmp"}), **fields})

    def expect(self, *intents: Intent) -> None:
        """Record intents that hold already, and must keep holding."""
        self._running += [intent for intent in intents if intent.sources]

    def ask(self, *intents: Intent) -> None:
        """Record intents that the request asks for."""
        self._asked += [intent for intent in intents if intent.sources]

    def new_service(self, protocol: str | None = None) -> NetworkService:
        """Return a random service that nothing uses yet, of this protocol if one is given, and mark it as used."""
        service = next(each for each in self._services if protocol in (None, each.protocol))
        self._services.remove(service)
        return service

    def offer(self, lan: Segment, server: Port, service: NetworkService) -> list[Segment]:
        """Start a service on a host of `lan`, record who reaches it, and return the other subnets that do."""
        journeys = [(other, self.journey(other, server, service)) for other in self.lans if other is not lan]
        clients = [other for other, journey in journeys if journey.answered]
        barred = [other for other, journey in journeys if not journey.arrived]
        self.expect(self.intent([lan, *clients], server.node, service))
        self.expect(self.intent(barred, server.node, service, allowed=False))
        return clients

    def offer_with_bystanders(self, lan: Segment, server: Port, service: NetworkService) -> list[Segment]:
        """Do as `offer()`, and also start another port on the server and the same port on a neighbour.

        The intents for these two extra services expose a firewall rule that is too wide, because it leaves out the port
        or the address.
        """
        self.offer(lan, server, self.new_service(service.protocol))
        for neighbour in [port for port in self.hosts(lan) if port is not server][:1]:
            self.offer(lan, neighbour, service)
        if lan is self.policy.guarded:
            self.expect(*(self.intent(self.unguarded, server.node, each, allowed=False) for each in OTHER_PORTS))
        return self.offer(lan, server, service)

    # Planning changes.

    def set_start(self, node: str, settings: Settings) -> None:
        """Replace the settings that a node starts the episode with, and replay its planned steps on them."""
        self.start[node] = settings
        for step in [*(step for request in self.requests for step in request.steps), *self._steps]:
            if step.node == node:
                settings = _applied(step, settings)
        self.network = self.network.changed({node: settings})

    def change(self, node: str, *, add: Setting | None = None, remove: Setting | None = None) -> None:
        """Plan a step that adds a setting to a node, removes one, or replaces one with another."""
        step = Step(node=node, added=add, removed=remove)
        self.network = self.network.changed({node: _applied(step, self.network.node(node).settings)})
        self._steps.append(step)

    def put_first(self, node: str, *rules: dict[str, Any]) -> None:
        """Plan steps that put firewall rules, given by their fields, ahead of all that the node has, in this order."""
        first = min((rule.position for rule in self.network.node(node).firewall), default=0)
        for place, fields in enumerate(rules, start=-len(rules)):
            self.change(node, add=FirewallRule(position=first + POSITION_STEP * place, **fields))

    def put_last(self, node: str, **fields: Any) -> None:
        """Plan a step that puts a firewall rule after all that the node has."""
        last = max((rule.position for rule in rules_in_order(self.network.node(node).settings)), default=0)
        self.change(node, add=FirewallRule(position=last + POSITION_STEP, **fields))

    def let_in(self, clients: Segment, lan: Segment, server: Port, service: NetworkService) -> None:
        """Plan the rules that let `clients` reach a service, if `lan` is behind the firewall."""
        if lan is self.policy.guarded:
            rule = {"source": clients.subnet, **matching(server, service), "target": "ACCEPT"}
            self.put_first(lan.gateway.node, rule)
            if clients is self.policy.guest and self.policy.isolation == "nft":
                self.put_first(lan.gateway.node, {**rule, "nft_table": self.plan.nft_table})

    def request(self, kind: str, text: str, *concerns: Segment | Port, **fields: Any) -> None:
        """Finish a request, with all that has been expected, asked and changed since the previous one."""
        names = dict.fromkeys(each.name if isinstance(each, Segment) else each.node for each in concerns)
        fields |= {"running": self._running, "asked": self._asked, "steps": self._steps}
        self.requests.append(ChangeRequest(kind=kind, text=text, concerns=tuple(names), **fields))
        self._running, self._asked, self._steps = [], [], []


def matching(server: Port, service: NetworkService) -> dict[str, Any]:
    """Return the fields of a firewall rule that matches calls to a service."""
    return {"destination": f"{server.address}/32", **service._asdict()}


def service_text(server: Port, service: NetworkService) -> str:
    """Return a service as a request names it, such as `tcp/389 on h1`."""
    return f"{service.protocol}/{service.port} on {server.node}"


def _applied(step: Step, settings: Settings) -> Settings:
    """Return a node's settings after a step, or raise `DoesNotApplyError` if they lack what the step removes."""
    if step.removed and step.removed not in settings:  # As when two new sites share a link, and both remove its route.
        raise DoesNotApplyError
    return step.applied_to(settings)
