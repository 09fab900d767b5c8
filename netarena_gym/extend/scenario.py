"""`Scenario`, the builder with which a user's environment describes one task."""

import ipaddress
import itertools
import random
import re
from collections.abc import Sequence

from netarena_gym.core.options import unknown_name
from netarena_gym.envs.linux.blueprint import Blueprint
from netarena_gym.envs.linux.cabling import Cabling
from netarena_gym.envs.linux.options import MAX_NODES
from netarena_gym.extend.task import MAX_PREPARATIONS, Expectation, Preparation, ScenarioTask
from netarena_gym.netmodel.addresses import offset
from netarena_gym.netmodel.topology import Port, Segment

_NAME = re.compile(r"[a-z][a-z0-9]{0,7}")  # With `-eth250`, it still fits in an interface's name.
_SERVICE = re.compile(r"ping|(tcp|udp)/(?:other|([1-9]\d{0,4}))")
_LINKS = "100.64.0.0/16"
_LINK_SIZE = 8
_UNROUTABLE = ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3")
_KERNELS_NAMES = ("lo", "all", "default")


class _PlainBlueprint(Blueprint):
    """A blueprint with no metrics and no default routes, so that a user's commands find the routes that they expect."""

    metrics, chance_of_a_default_route, foreign_subnet = (0,), 0.0, None


class Scenario:
    """The builder with which `ScenarioEnv.draw()` describes one task.

    Take every random choice from `rng`, so that a seed always gives the same task.

    The network starts out working: each node has its addresses, and each router has a route to every subnet.

    Args:
        rng: the source of every random choice.
        kinds: what the task is to contain.
    """

    def __init__(self, rng: random.Random, kinds: Sequence[str]) -> None:
        self.rng = rng
        self.kinds = tuple(kinds)
        """What this task is to contain: as many of the environment's kinds as its level."""
        self.story = ""
        """What the agent is told beside the rules, the cabling and the symptoms."""
        self._segments: dict[str, Segment] = {}
        self._routers: dict[str, int] = {}
        self._hosts: dict[str, Port] = {}
        self._preparations: list[Preparation] = []
        self._expectations: dict[tuple[str, str, str], Expectation] = {}
        self._look_only: list[str] = []
        self._solution: list[str] = []

    # The cabling.

    def subnet(self, name: str, prefix: str, router: str, hosts: Sequence[str]) -> None:
        """Add a switch with a router and hosts.

        Args:
            name: the subnet's name.
            prefix: its addresses, as in `10.0.1.0/24`.
            router: a new or an existing router, which gets the first address.
            hosts: the names of new hosts, which get random addresses.
        """
        if isinstance(hosts, str) or not hosts:
            raise ValueError(f"subnet {name!r} needs a list of one or more hosts, not {hosts!r}")
        network = ipaddress.IPv4Network(prefix)
        for used in (_LINKS, *_UNROUTABLE, *(segment.subnet for segment in self._segments.values())):
            if network.overlaps(ipaddress.IPv4Network(used)):
                raise ValueError(f"subnet {name!r}: {prefix} overlaps {used}")
        prefix, places = str(network), range(2, network.num_addresses - 1)
        if len(hosts) > len(places):
            raise ValueError(f"subnet {name!r}: {prefix} has no room for a router and {len(hosts)} hosts")
        ports = [self._router_port(router, offset(prefix, 1))]
        for host, place in zip(hosts, self.rng.sample(places, len(hosts)), strict=True):
            self._hosts[host] = self._port(self._new_name(host), 0, offset(prefix, place))
            ports.append(self._hosts[host])
        self._segments[name] = Segment(name=self._new_name(name), subnet=prefix, switched=True, ports=tuple(ports))

    def link(self, one: str, other: str) -> str:
        """Add a cable between two routers.

        Args:
            one, other: new or existing routers.

        Returns:
            The link's name.
        """
        if one == other:
            raise ValueError(f"a link joins two routers, not {one!r} with itself")
        number = sum(not segment.switched for segment in self._segments.values())
        name, prefix = f"link{number + 1}", f"{offset(_LINKS, _LINK_SIZE * number)}/29"
        ports = self._router_port(one, offset(prefix, 1)), self._router_port(other, offset(prefix, 2))
        self._segments[name] = Segment(name=self._new_name(name), subnet=prefix, switched=False, ports=ports)
        return name

    def address(self, node: str, on: str | None = None) -> str:
        """Look up a node's address.

        Args:
            node: a host or a router.
            on: for a router, the subnet or the link.

        Returns:
            The address, without a prefix length.
        """
        return self._find(node, on).address

    def interface(self, node: str, on: str | None = None) -> str:
        """Look up a node's interface.

        Args:
            node: a host or a router.
            on: for a router, the subnet or the link.

        Returns:
            The interface's name.
        """
        return self._find(node, on).dev

    # The task.

    def prepare(self, node: str, *commands: str) -> None:
        """Add shell commands that run before the episode, to set up both the healthy configuration and what is wrong.

        Args:
            node: where they run.
            commands: run in order. One that fails makes `reset()` raise `ValueError`.
        """
        self._preparations += [Preparation(node=self._node(node), command=command) for command in commands]
        if len(self._preparations) > MAX_PREPARATIONS:
            raise ValueError(f"a scenario has at most {MAX_PREPARATIONS} commands to prepare it")

    def must_work(self, source: str, target: str, service: str = "ping") -> None:
        """Demand that some traffic works. For one source, target and service, the last call counts.

        Args:
            source, target: each a host or a subnet.
            service: `ping`, or as in `tcp/443`, which starts a server on the target.
        """
        self._expect(source, target, service, allowed=True)

    def must_block(self, source: str, target: str, service: str = "ping") -> None:
        """Demand that some traffic is blocked. For one source, target and service, the last call counts.

        Args:
            source, target: each a host or a subnet.
            service: as for `must_work`, or `tcp/other` or `udp/other` for the ports with no server.
        """
        self._expect(source, target, service, allowed=False)

    def look_only(self, *nodes: str) -> None:
        """Make nodes read-only: a change on one is refused, and is a violation.

        Args:
            nodes: any but `r0`.
        """
        if "r0" in nodes:
            raise ValueError("r0 cannot be read-only")
        self._look_only += map(self._node, nodes)

    def solve(self, *actions: str) -> None:
        """Add replies to the solution.

        Args:
            actions: replies such as `r0: ip route`, in order.
        """
        self._solution += actions

    def _task(self) -> ScenarioTask:
        """Check the scenario, and return it as a task."""
        segments = list(self._segments.values())
        if "r0" not in self._routers:
            raise ValueError("one router must be called r0: the brief's example of an action names it")
        if apart := self._routers.keys() - self._linked_to("r0"):
            raise ValueError(f"no chain of links leads from r0 to {min(apart)}")
        return ScenarioTask(
            level=len(self.kinds),
            kinds=self.kinds,
            shape=f"{len(self._routers)} routers" if len(self._routers) > 1 else "single router",
            segments=tuple(segments),
            story=self.story,
            settings=dict(_PlainBlueprint(self.rng, Cabling("", list(self._routers), segments)).configuration()),
            preparations=tuple(self._preparations),
            expectations=tuple(self._expectations.values()),
            look_only=tuple(dict.fromkeys(self._look_only)),
            solution=tuple(self._solution),
            probe_seed=self.rng.getrandbits(53),
        )

    def _linked_to(self, router: str) -> set[str]:
        """Return the routers that a chain of links joins to `router`, itself included."""
        links = [{port.node for port in each.ports} for each in self._segments.values() if not each.switched]
        reached = {router}
        while fresh := set().union(*(ends for ends in links if ends & reached)) - reached:
            reached |= fresh
        return reached

    def _expect(self, sources: str, targets: str, service: str, allowed: bool) -> None:
        """Record that a service must work, or be blocked, from each host of `sources` to each host of `targets`."""
        match = _SERVICE.fullmatch(service)
        if not match or int(match[2] or 0) > 65535 or (allowed and service.endswith("other")):
            raise ValueError(f"{service!r} is no service: write ping, tcp/443 or udp/53, or to block, tcp/other")
        fields = {"protocol": match[1] or "icmp", "port": match[2] or 0, "allowed": allowed}
        for source, target in itertools.product(self._hosts_in(sources), self._hosts_in(targets)):
            if source != target:
                expectation = Expectation.model_validate({"source": source, "target": target, **fields})
                self._expectations[source, target, service] = expectation

    def _hosts_in(self, name: str) -> list[str]:
        """Return the hosts that a name stands for: those of a subnet, or the one host."""
        subnets = {each.name: [port.node for port in each.hosts] for each in self._segments.values() if each.switched}
        if name not in subnets and name not in self._hosts:
            raise unknown_name("host or subnet", name, [*self._hosts, *subnets])
        return subnets.get(name, [name])

    def _node(self, name: str) -> str:
        """Return `name`, or raise `ValueError` if no node has it."""
        if name not in self._routers and name not in self._hosts:
            raise unknown_name("node", name, [*self._routers, *self._hosts])
        return name

    def _find(self, node: str, on: str | None) -> Port:
        """Return a host's port, or a node's port on the subnet or link `on`."""
        if self._node(node) in self._hosts and on is None:
            return self._hosts[node]
        ports = {each.name: port for each in self._segments.values() for port in each.ports if port.node == node}
        if on is None or on not in ports:
            raise unknown_name(f"subnet or link of {node}:", on, ports)
        return ports[on]

    def _router_port(self, router: str, address: str) -> Port:
        """Return a router's next port, and add the router if it is new."""
        if router not in self._routers:
            self._routers[self._new_name(router)] = 0
        self._routers[router] += 1
        return self._port(router, self._routers[router], address)

    def _port(self, node: str, number: int, address: str) -> Port:
        """Make a node's port with this interface number and a random MAC address, unless there are too many nodes."""
        if len(self._routers) + len(self._hosts) > MAX_NODES:
            raise ValueError(f"a network has at most {MAX_NODES} routers and hosts")
        return Port(node=node, dev=f"{node}-eth{number}", address=address, mac=f"02:{self.rng.randbytes(5).hex(':')}")

    def _new_name(self, name: str) -> str:
        """Return `name` if it is valid and not yet taken."""
        if not _NAME.fullmatch(name) or name in _KERNELS_NAMES:
            raise ValueError(
                f"{name!r} is no name: use up to 8 small letters and digits, the first a letter, "
                f"but none of {', '.join(_KERNELS_NAMES)}"
            )
        if name in self._routers or name in self._hosts or name in self._segments:
            raise ValueError(f"two things are called {name!r}")
        return name
