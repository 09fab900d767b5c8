"""`Rulebook`, which writes one node's firewall in that node's own style."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from netarena_gym.envs.incident.config.firewall import AddressSet, FilterChain, FilterRule, Hook, SetMember, Stack
from netarena_gym.envs.incident.config.kernel import Ipv6Address
from netarena_gym.envs.incident.intents import PortRange, outermost, sorted_ranges
from netarena_gym.envs.incident.site.plan import PlacedRule, SitePlan

POSITION_STEP = 10.0
_TABLES = ("filter", "fw", "site", "guard", "acl")
_PINGS = {4: ("icmp", 8), 6: ("icmpv6", 128)}


class Rulebook:
    """The writer of one node's firewall. It is told what a rule means, and picks how it is spelt.

    Attributes:
        is_native: whether the node uses nftables, and not iptables.
        versions: the versions of IP that the node has.
    """

    def __init__(self, plan: SitePlan, node: str) -> None:
        self.plan, self.node = plan, node
        self.is_native = plan.rng.random() < 0.5
        self.versions = (4, 6) if plan.find(node, Ipv6Address) else (4,)
        self._table, self._names_sets = plan.rng.choice(_TABLES), plan.rng.random() < 0.7
        self._refusal = plan.rng.choice(["drop", "drop", "drop", "reject"])
        self._logs = plan.rng.random() < 0.6
        self._sets: dict[tuple[str, ...], str] = {}
        self._count = 0

    def chain(self, name: str, hook: Hook | None = None, table: str = "filter", **fields: Any) -> str:
        """Add a chain, and return its name."""
        for stack in self._stacks(table):
            place: dict[str, Any] = {"stack": stack, "table": self._table_name(table), "name": self._chain_name(name)}
            self.plan.add(self.node, FilterChain(**place, hook=hook, **fields))
        return name

    def refuse_the_rest(self, chain: str, guards: str, by_policy: bool = False) -> None:
        """End a chain by refusing what is left, unless its policy does. Some nodes log that first."""
        if self._logs:
            self.add(chain, "log", role="log", argument=f"{self._chain_name(chain)}-denied")
        if not by_policy:
            self.add(chain, self._refusal, role="final", guards=guards)

    def add(
        self,
        chain: str,
        action: str,
        *,
        role: str,
        guards: str = "",
        table: str = "filter",
        sources: Sequence[str] = (),
        destinations: Sequence[str] = (),
        services: Sequence[PortRange] = (),
        version: int = 0,
        **matches: Any,
    ) -> None:
        """Append the rules that say one thing: one for each version and protocol, and in iptables for each address."""
        if action == "jump":
            matches["argument"] = self._chain_name(matches["argument"])
        needs_version = bool(sources or destinations or version) or any(each.protocol == "icmp" for each in services)
        versions = [0] if self.is_native and not needs_version else [v for v in self.versions if version in (0, v)]
        for each in versions if table == "filter" or self.is_native else [4]:
            ends = [_of_version(tuple(prefixes), each) for prefixes in (sources, destinations)]
            if all(found or not given for found, given in zip(ends, (sources, destinations), strict=True)):
                spelt = self._named(ends[0], each) if self.is_native and table == "filter" else ends[0]
                for fields in self._spellings(each, spelt, ends[1], services, matches):
                    self._count += 1
                    fields |= {"table": self._table_name(table), "chain": self._chain_name(chain), "action": action}
                    rule = FilterRule(position=POSITION_STEP * self._count, **fields)
                    self.plan.add(self.node, rule)
                    resolved = ends[0] if self.is_native else rule.sources
                    self.plan.rules.append(PlacedRule(self.node, rule, role, guards, resolved))

    def _spellings(
        self,
        version: int,
        sources: tuple[str, ...],
        destinations: tuple[str, ...],
        services: Sequence[PortRange],
        matches: dict[str, Any],
    ) -> Iterator[dict[str, Any]]:
        """Yield the fields of each rule that one version of IP needs."""
        lists = {"sources": sources, "destinations": destinations}
        lists |= {name: tuple(matches.get(name, ())) for name in ("incoming", "outgoing", "icmp_types")}
        if self.is_native:
            variants = [{**lists, "stack": "nft", "version": version}]
        else:
            singles = itertools.product(
                *([values[n : n + 1] for n in range(len(values) or 1)] for values in lists.values())
            )
            stack = "ip6tables" if version == 6 else "iptables"
            variants = [{**dict(zip(lists, each, strict=True)), "stack": stack} for each in singles]
        for variant, service in itertools.product(variants, _service_fields(services, version)):
            yield {**matches, **variant, **service}

    def _named(self, prefixes: tuple[str, ...], version: int) -> tuple[str, ...]:
        """Return several prefixes as a named set, if the node uses those. Equal lists share one."""
        if len(prefixes) < 2 or not self._names_sets:
            return prefixes
        if prefixes not in self._sets:
            name = self._sets[prefixes] = f"{self.plan.rng.choice(['grp', 'acl', 'src'])}{len(self._sets) + 1}"
            place: dict[str, Any] = {"stack": "nft", "table": self._table, "name": name}
            members = (SetMember(**place, prefix=prefix) for prefix in prefixes)
            self.plan.add(self.node, AddressSet(**place, version=6 if version == 6 else 4), *members)
        return (f"@{self._sets[prefixes]}",)

    def _stacks(self, table: str) -> list[Stack]:
        """Return the stacks that have a table."""
        if self.is_native:
            return ["nft"]
        return ["iptables", "ip6tables"] if 6 in self.versions and table == "filter" else ["iptables"]

    def _table_name(self, table: str) -> str:
        """Return the node's name for `filter`, `nat` or `mangle`."""
        return self._table if self.is_native and table == "filter" else table

    def _chain_name(self, name: str) -> str:
        """Return a chain's name as the node spells it."""
        return name.lower().replace("-", "_") if self.is_native else name.upper()


@functools.lru_cache(maxsize=1024)
def _of_version(prefixes: tuple[str, ...], version: int) -> tuple[str, ...]:
    """Return the prefixes of one version of IP, without those that another of them holds."""
    return outermost(prefix for prefix in prefixes if (":" in prefix) == (version == 6))


def _service_fields(services: Sequence[PortRange], version: int) -> list[dict[str, Any]]:
    """Return a rule's fields for each protocol of these services."""
    fields: list[dict[str, Any]] = []
    for protocol in dict.fromkeys(each.protocol for each in services):
        if protocol == "icmp":
            fields.append({"protocol": _PINGS[version][0], "icmp_types": _PINGS[version][1:]})
        else:
            fields.append({"protocol": protocol, "ports": sorted_ranges(services, protocol)})
    return fields or [{}]
