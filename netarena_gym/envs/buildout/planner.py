"""The verbs that requests are written in."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from netarena_gym.envs.buildout.steps import Settings, Step
from netarena_gym.envs.buildout.task import Request, overlaid
from netarena_gym.envs.linux.blueprint import POSITION_STEP
from netarena_gym.envs.linux.intents import Intent, flow
from netarena_gym.envs.linux.policy import Policy, Service
from netarena_gym.envs.linux.sampling import DoesNotApplyError, pick
from netarena_gym.netmodel.firewall import FirewallRule, rules_in_order
from netarena_gym.netmodel.settings import Setting
from netarena_gym.netmodel.simulator import Journey, Simulator
from netarena_gym.netmodel.topology import Port, Segment

T = TypeVar("T")
SettingT = TypeVar("SettingT", bound=Setting)

# None of these is a port of the site's policy.
_TCP = [Service("tcp", port) for port in (25, 389, 636, 873, 1433, 2049, 3000, 5000, 5672, 6443, 9090, 9092, 27017)]
_UDP = [Service("udp", port) for port in (69, 161, 1194, 2055, 4500, 51820)]


class Planner:
    """A network in use, and the requests that have been made of it so far."""

    def __init__(self, policy: Policy) -> None:
        self.plan, self.policy, self.rng = policy.plan, policy, policy.rng
        self.lans = self.plan.open_lans
        self.start = dict(self.plan.configuration())
        self.requests: list[Request] = []
        self.network = Simulator(self.plan.cabling.segments, self.start)
        """As it will be after every step so far."""
        self._services = self.rng.sample([*_TCP, *_UDP], len(_TCP) + len(_UDP))
        self._running: list[Intent] = []
        self._asked: list[Intent] = []
        self._steps: list[Step] = []

    # What is there.

    def pick(self, choices: Iterable[T]) -> T:
        return pick(self.rng, choices)

    @property
    def outside(self) -> Segment:
        return self.pick(filter(None, [self.plan.cabling.outside]))

    @property
    def unguarded(self) -> list[Segment]:
        return self.policy.others

    def hosts(self, lan: Segment) -> list[Port]:
        return [port for port in lan.hosts if port.node != self.plan.quarantined]

    def intents(self) -> list[Intent]:
        return [*overlaid(self.plan.intents, self.requests), *self._running, *self._asked]

    def settings(self, node: str, kind: type[SettingT], where: Callable[[SettingT], object] = bool) -> list[SettingT]:
        return [item for item in self.network.node(node).settings if isinstance(item, kind) and where(item)]

    def journey(self, lan: Segment, server: Port, service: Service | None = None) -> Journey:
        """That of a ping, or of a call to the service, from a host of `lan`."""
        return self.network.journey(flow(self.intent([lan], server.node, service), self.hosts(lan)[0], server))

    # What is meant.

    def intent(self, sources: Iterable[Segment], target: str, service: Service | None = None, **fields: Any) -> Intent:
        ends = {"sources": [lan.name for lan in sources], "target": target, "without": self.plan.quarantined}
        return Intent.model_validate({**ends, **(service._asdict() if service else {"protocol": "icmp"}), **fields})

    def expect(self, *intents: Intent) -> None:
        """Traffic that is as it should be, and has to stay so."""
        self._running += [intent for intent in intents if intent.sources]

    def ask(self, *intents: Intent) -> None:
        self._asked += [intent for intent in intents if intent.sources]

    def new_service(self, protocol: str | None = None) -> Service:
        service = next(each for each in self._services if protocol in (None, each.protocol))
        self._services.remove(service)
        return service

    def offer(self, lan: Segment, server: Port, service: Service) -> list[Segment]:
        """Start a service on a host of `lan`. Returns the other subnets that reach it."""
        journeys = [(other, self.journey(other, server, service)) for other in self.lans if other is not lan]
        clients = [other for other, journey in journeys if journey.answered]
        barred = [other for other, journey in journeys if not journey.arrived]
        self.expect(self.intent([lan, *clients], server.node, service))
        self.expect(self.intent(barred, server.node, service, allowed=False))
        return clients

    def offer_with_bystanders(self, lan: Segment, server: Port, service: Service) -> list[Segment]:
        """Another port of the server, and the same port of a neighbour, show a rule that leaves either out."""
        self.offer(lan, server, self.new_service(service.protocol))
        for neighbour in [port for port in self.hosts(lan) if port is not server][:1]:
            self.offer(lan, neighbour, service)
        if lan is self.policy.guarded:
            self.expect(*(self.intent(self.unguarded, server.node, each, allowed=False) for each in OTHER_PORTS))
        return self.offer(lan, server, service)

    # What is to be done.

    def set_start(self, node: str, settings: Settings) -> None:
        """Change what the episode starts with."""
        self.start[node] = settings
        for step in self._all_steps():
            if step.node == node:
                if step.removed and step.removed not in settings:
                    raise DoesNotApplyError
                settings = step.applied_to(settings)
        self.network = self.network.changed({node: settings})

    def change(self, node: str, *, add: Setting | None = None, remove: Setting | None = None) -> None:
        self._steps.append(step := Step(node=node, added=add, removed=remove))
        self.network = self.network.changed({node: step.applied_to(self.network.node(node).settings)})

    def put_first(self, node: str, *rules: dict[str, Any]) -> None:
        """Put firewall rules ahead of all that the node has, in this order."""
        first = min((rule.position for rule in self.network.node(node).firewall), default=0) - POSITION_STEP * len(
            rules
        )
        for place, fields in enumerate(rules):
            self.change(node, add=FirewallRule(position=first + POSITION_STEP * place, **fields))

    def put_last(self, node: str, **fields: Any) -> None:
        last = max((rule.position for rule in rules_in_order(self.network.node(node).settings)), default=0)
        self.change(node, add=FirewallRule(position=last + POSITION_STEP, **fields))

    def let_in(self, clients: Segment, lan: Segment, server: Port, service: Service) -> None:
        """Open the firewall, if `lan` has one."""
        if lan is self.policy.guarded:
            rule = {"source": clients.subnet, **matching(server, service), "target": "ACCEPT"}
            self.put_first(lan.gateway.node, rule)
            if clients is self.policy.guest and self.policy.isolation == "nft":
                self.put_first(lan.gateway.node, {**rule, "nft_table": self.plan.nft_table})

    def request(self, kind: str, text: str, *concerns: Segment | Port, **fields: Any) -> None:
        """Conclude a request, with all that has been expected, asked and changed since the last."""
        names = dict.fromkeys(each.name if isinstance(each, Segment) else each.node for each in concerns)
        fields |= {"running": self._running, "asked": self._asked, "steps": self._steps}
        self.requests.append(Request(kind=kind, text=text, concerns=tuple(names), **fields))
        self._running, self._asked, self._steps = [], [], []

    def _all_steps(self) -> Iterator[Step]:
        for request in self.requests:
            yield from request.steps
        yield from self._steps


OTHER_PORTS = (Service("tcp", 0), Service("udp", 0))


def matching(server: Port, service: Service) -> dict[str, Any]:
    """The fields of a firewall rule for calls to a service."""
    return {"destination": f"{server.address}/32", **service._asdict()}


def spelt(server: Port, service: Service) -> str:
    return f"{service.protocol}/{service.port} on {server.node}"
