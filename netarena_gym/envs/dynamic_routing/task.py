"""A dynamic-routing task: a healthy network, and the edits that break it."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from netarena_gym.envs.dynamic_routing.configuration import ENABLED_BY, RouterConfig
from netarena_gym.envs.dynamic_routing.grader import RoutingChecks
from netarena_gym.envs.dynamic_routing.options import MAX_GENERATED_ROUTERS
from netarena_gym.envs.dynamic_routing.simulator.network import RoutingSimulator
from netarena_gym.envs.dynamic_routing.statements import Announcement, Asn, Bgp, Item, Loopback, slot
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.faults import Edit, Stage
from netarena_gym.envs.linux.task import LinuxTask
from netarena_gym.envs.linux.topologies.links import MAX_LINKS, MAX_ROUTERS, MIN_ROUTERS
from netarena_gym.netmodel.addresses import covers, size, span, subnet_of
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.topology import Name, Segment

Shape = Literal["multi-area OSPF", "eBGP fabric", "autonomous systems"]
Items = Annotated[tuple[Item, ...], Field(max_length=2000)]

_MAX_LANS, _MAX_HOSTS = 2 * MAX_ROUTERS, 4 * MAX_ROUTERS
_UNUSABLE = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")


class FrrEdit(Edit[Item]):
    """A fault in one router's configuration."""

    added: Items
    removed: Items
    witnesses: tuple[Name, ...] = ()
    """The reference routers: those whose configuration shows what is right."""
    flaps: tuple[tuple[Name, Name], ...] = ()
    """The pairs of routers whose adjacency or session a repair may have to reset."""


def edited(healthy: Mapping[str, Iterable[Item]], stages: Iterable[tuple[FrrEdit, Stage]]) -> dict[str, RouterConfig]:
    """Return each router's configuration with these faults applied, each at its stage of repair."""
    items = dict(healthy)
    for edit, stage in stages:
        items[edit.node] = edit.applied_to(items[edit.node], stage)
    return {name: RouterConfig(own) for name, own in items.items()}


def structure(shape: Shape, outline: Iterable[Sequence[int]], kinds: Iterable[str]) -> object:
    """Return what decides a task's split. It is coarse, so that nearly equal tasks share a split too.

    Args:
        shape: The network's design.
        outline: For each router, its number of links, and then the number of hosts on each of its subnets.
        kinds: The kinds of the faults.
    """
    return [shape, sorted(kinds), sorted([links, *sorted(hosts)] for links, *hosts in outline)]


def protocol_of(shape: Shape) -> str:
    """Return the protocol that carries the hosts' subnets in this design."""
    return "ospf" if shape == "multi-area OSPF" else "bgp"


class DynamicRoutingTask(LinuxTask):
    """A healthy network of FRR routers, and one to three faults. The goal is what the healthy network does."""

    shape: Shape
    segments: tuple[Segment, ...] = Field(max_length=MAX_LINKS + _MAX_LANS)
    healthy: dict[Name, Items] = Field(min_length=MIN_ROUTERS, max_length=MAX_ROUTERS)
    """Each router's configuration."""
    transit: tuple[tuple[Asn, Asn], ...] = Field(default=(), max_length=MAX_LINKS)
    """The pairs of a provider's AS and its customer's. Other systems that share a link are peers."""
    faults: tuple[FrrEdit, ...] = Field(min_length=1, max_length=3)
    probe_seed: int

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        """Refuse a task whose cabling or configuration has a problem, and name the first."""
        for problem in itertools.chain(self._cabling_problems(), self._configuration_problems()):
            raise ValueError(problem)
        return self

    @property
    def routers(self) -> list[str]:
        """The names of the routers."""
        return list(self.healthy)

    @property
    def is_large(self) -> bool:
        """Whether it has more routers than a generated network can have."""
        return len(self.healthy) > MAX_GENERATED_ROUTERS

    @property
    def nodes(self) -> list[str]:
        """The names of all routers and hosts."""
        return [*self.healthy, *(host.node for segment in self.segments for host in segment.hosts)]

    def at(self, stages: Mapping[int, Stage]) -> dict[str, RouterConfig]:
        """Return the routers' configurations with the faults, by index, at these stages of repair.

        A fault that `stages` leaves out is repaired.
        """
        return edited(self.healthy, ((self.faults[number], stage) for number, stage in stages.items()))

    def broken(self) -> dict[str, RouterConfig]:
        """Return the routers' configurations with every fault present, as an episode starts."""
        return self.at(dict.fromkeys(range(len(self.faults)), Stage.PRESENT))

    def simulate(self, stages: Mapping[int, Stage]) -> RoutingSimulator:
        """Simulate the network with the faults, by index, at these stages of repair. The others are repaired."""
        return RoutingSimulator(Wiring(self.segments), self.at(stages))

    def checks(self) -> RoutingChecks:
        """Return the task's checks, which are derived from a simulation of the healthy network."""
        return _checks(self.shape, self.segments, tuple(self.healthy.items()))

    def flows(self) -> list[Flow]:
        """Return the traffic that must work, and the traffic that must be blocked."""
        return [check.flow for check in self.checks().flows]

    def structure(self) -> object:
        """Return the outline of the task that decides its split."""
        wiring = Wiring(self.segments)
        outline = [[len(ends), *(len(lan.hosts) for lan in wiring.lans_of[name])] for name, ends in wiring.ends.items()]
        return structure(self.shape, outline, self.kinds)

    def _cabling_problems(self) -> Iterator[str]:
        """Yield each reason why a stored task's nodes, links and addresses cannot be built."""
        wiring = Wiring([segment for segment in self.segments if segment.switched or len(segment.ports) == 2])
        ports = [port for segment in self.segments for port in segment.ports]
        hosts = self.nodes[len(self.healthy) :]
        gateways = {lan.gateway.node for lan in wiring.lans.values()}
        if set(wiring.ends) != set(self.healthy) or not gateways <= set(self.healthy):
            yield "the routers in the cabling must be those in the configuration, and each needs a link"
        if not 0 < len(hosts) <= _MAX_HOSTS or len(wiring.lans) > _MAX_LANS:
            yield f"there must be 1 to {_MAX_HOSTS} hosts, on at most {_MAX_LANS} subnets"
        if len(ports) != len(hosts) + len(wiring.lans) + len({(end.router, end.peer) for end in wiring.all_ends()}):
            yield "a link joins two routers, and no two links join the same"
        names = [*self.nodes, *(segment.name for segment in self.segments)]
        if not all(re.fullmatch(r"(r|h|lan|link)\d{1,3}", name) for name in names):
            yield "names must be like r0, h1, lan1 and link1"
        if not all(port.dev.removeprefix(f"{port.node}-eth").isdigit() for port in ports):
            yield "an interface's name must be like r0-eth1"
        loopbacks = [item.address for items in self.healthy.values() for item in items if isinstance(item, Loopback)]
        for things in (names, [port.dev for port in ports], [*(port.address for port in ports), *loopbacks]):
            if len(set(things)) < len(things):
                yield f"{next(thing for thing in things if things.count(thing) > 1)} is used twice"
        subnets = [*(segment.subnet for segment in self.segments), *loopbacks, *_UNUSABLE]
        if any(covers(one, other) for one, other in itertools.pairwise(sorted(subnets, key=span))):
            yield "subnets and loopbacks must be of unicast addresses, and must not overlap"
        for segment in self.segments:
            places = [span(port.address)[0] - span(segment.subnet)[0] for port in segment.ports]
            if subnet_of(segment.subnet) != segment.subnet or not all(0 < p < size(segment.subnet) - 1 for p in places):
                yield f"the addresses of {segment.name} do not fit its subnet"
        if any(int(port.mac[:2], 16) != 2 for port in ports):
            yield "a MAC address must start with 02"

    def _configuration_problems(self) -> Iterator[str]:
        """Yield each reason why a stored task's statements and faults cannot be loaded."""
        named = {name for edit in self.faults for name in (edit.node, *edit.witnesses, *sum(edit.flaps, ()))}
        if unknown := named - set(self.healthy):
            yield f"{min(unknown)!r} is not a router"
        items = itertools.chain(*self.healthy.values(), *(edit.added for edit in self.faults))
        if sum(isinstance(item, Announcement) for item in items) > 2 * _MAX_LANS:
            yield f"at most {2 * _MAX_LANS} prefixes may be announced"
        interfaces = {port.dev: port.node for segment in self.segments for port in segment.ports}
        for name, own in self.healthy.items():
            edits = [item for edit in self.faults if edit.node == name for item in (*edit.added, *edit.removed)]
            if any(isinstance(item, Loopback | Bgp) for item in edits):
                yield "a fault cannot change a loopback, or a router's own system"
            present = set(map(slot, own))
            absent = [(daemon,) for daemon, kind in ENABLED_BY.items() if (kind,) not in present]
            if len(present) < len(own) or (Loopback,) not in present:
                yield f"{name} needs one loopback, and no statement twice"
            for item in (*own, *edits):
                if (dev := getattr(item, "dev", None)) and interfaces.get(dev) != name:
                    yield f"{name} has no interface {dev}"
                if getattr(item, "daemons", None) in absent:
                    yield f"{name} has a statement for a protocol that it does not run"


@functools.lru_cache(maxsize=32)
def _checks(shape: Shape, segments: tuple[Segment, ...], healthy: tuple[tuple[str, Items], ...]) -> RoutingChecks:
    """Derive the checks of a healthy network. Its arguments are hashable, so that the result can be cached."""
    wiring = Wiring(segments)
    return RoutingChecks(wiring, protocol_of(shape), RoutingSimulator(wiring, edited(dict(healthy), ())))
