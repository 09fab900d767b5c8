"""Firewall and NAT settings, and the scripts that load a node's rules in one pass.

The methods are those of `BaseSetting`. `show()`, `add()` and `remove()` return shell commands, and `kernel_calls()` the
calls that apply a setting when the network is built. `overwrites()` says whether adding it takes another away.
`touches()` returns labels of what it affects, and changes that share no label can be made in any order.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.base import BaseSetting, KernelCall
from netarena_gym.netmodel.topology import Cidr, Ip, Name

Chain = Literal["INPUT", "FORWARD", "OUTPUT", "PREROUTING", "POSTROUTING"]
Protocol = Literal["icmp", "tcp", "udp"]
PortNumber = Annotated[int, Field(ge=0, le=65535)]

_NAT_CHAINS = ("PREROUTING", "POSTROUTING")


class _LoadedByScript(BaseSetting):
    """A setting that `iptables_script()` or `nft_script()` loads together with the node's other rules."""

    def kernel_calls(self) -> list[KernelCall]:
        return []


class ChainPolicy(_LoadedByScript):
    """What an iptables chain does with a packet that no rule has decided."""

    shown_by = "iptables -S"
    type: Literal["policy"] = "policy"
    chain: Literal["INPUT", "FORWARD", "OUTPUT"]
    target: Literal["ACCEPT", "DROP"]

    def add(self) -> str:
        return f"iptables -P {self.chain} {self.target}"

    def remove(self) -> str:
        return f"iptables -P {self.chain} ACCEPT"

    def overwrites(self, other: BaseSetting) -> bool:
        return isinstance(other, ChainPolicy) and other.chain == self.chain

    def touches(self) -> set[str]:
        return {f"policy {self.chain}"}


class FirewallRule(_LoadedByScript):
    """An iptables rule or, if it names an `nft_table`, a native nftables rule that iptables does not list.

    Args:
        chain: `INPUT`, `FORWARD` or `OUTPUT`, or for NAT, `PREROUTING` or `POSTROUTING`.
        source, destination: the prefixes that it matches.
        incoming, outgoing: the interfaces that it matches.
        protocol, port: the protocol and the destination port that it matches. Port 0 is any port.
        established: whether it matches only packets of known connections.
        target: `ACCEPT`, `DROP`, `REJECT`, `MASQUERADE` or `DNAT`.
        to_address, to_port: where `DNAT` sends the packet.
    """

    type: Literal["firewall"] = "firewall"
    chain: Chain = "FORWARD"
    position: int = 0
    """Rules stand in their chain in this order."""
    source: Cidr = ANYWHERE
    destination: Cidr = ANYWHERE
    incoming: Name | None = None
    outgoing: Name | None = None
    protocol: Protocol | None = None
    port: PortNumber = 0
    established: bool = False
    target: Literal["ACCEPT", "DROP", "REJECT", "MASQUERADE", "DNAT"]
    to_address: Ip | None = None
    to_port: PortNumber = 0
    nft_table: Name | None = None

    @property
    def is_nat(self) -> bool:
        """Whether the rule's chain is one of the NAT table's."""
        return self.chain in _NAT_CHAINS

    def show(self) -> str:
        return "nft -a list ruleset inet" if self.nft_table else f"{self._iptables} -S"

    def add(self) -> str:
        """Return the command that adds the rule: an `ACCEPT` at the top of its chain, and any other at the end."""
        if self.nft_table:
            return f"nft {'insert' if self.target == 'ACCEPT' else 'add'} rule {self.nft_chain} {self.nft_words()}"
        return f"{self._iptables} {'-I' if self.target == 'ACCEPT' else '-A'} {self.iptables_words()}"

    def remove(self) -> str:
        """Return the iptables command that deletes the rule. nftables deletes by handle, which `nft_handle` finds."""
        return f"{self._iptables} -D {self.iptables_words()}"

    def touches(self) -> set[str]:
        return {self.iptables_words()}

    @property
    def nft_chain(self) -> str:
        """The family, table and chain of an nftables rule."""
        return f"inet {self.nft_table} {self.chain.lower()}"

    def iptables_words(self) -> str:
        """Return the rule as `iptables -S` prints it."""
        words = [
            self.chain,
            self.source != ANYWHERE and f"-s {self.source}",
            self.destination != ANYWHERE and f"-d {self.destination}",
            self.incoming and f"-i {self.incoming}",
            self.outgoing and f"-o {self.outgoing}",
            self.protocol and f"-p {self.protocol}",
            self.port and f"-m {self.protocol} --dport {self.port}",
            self.established and "-m conntrack --ctstate RELATED,ESTABLISHED",
            f"-j {self.target}",
            self.to_address and f"--to-destination {self.to_address}:{self.to_port}",
        ]
        return " ".join(word for word in words if word)

    def nft_words(self) -> str:
        """Return the rule's matches and verdict in nftables' syntax."""
        words = [
            self.source != ANYWHERE and f"ip saddr {self.source}",
            self.destination != ANYWHERE and f"ip daddr {self.destination}",
            self.incoming and f'iifname "{self.incoming}"',
            self.outgoing and f'oifname "{self.outgoing}"',
            f"{self.protocol} dport {self.port}" if self.port else self.protocol and f"ip protocol {self.protocol}",
            self.established and "ct state established,related",
            self.target.lower(),
        ]
        return " ".join(word for word in words if word)

    @property
    def _iptables(self) -> str:
        """The start of an iptables command for the rule's table."""
        return "iptables -t nat" if self.is_nat else "iptables"


def rules_in_order(settings: Iterable[BaseSetting]) -> list[FirewallRule]:
    """Return the firewall rules among `settings`, in the order in which they stand in their chains."""
    return sorted((rule for rule in settings if isinstance(rule, FirewallRule)), key=lambda rule: rule.position)


def iptables_script(settings: tuple[BaseSetting, ...]) -> str:
    """Return a node's rules as input for `iptables-restore`.

    All are loaded together, so the kernel's numbering of the rules does not show which one a fault added.
    """
    tables: dict[str, list[str]] = {"filter": [], "nat": []}
    tables["filter"] += [f":{item.chain} {item.target}" for item in settings if isinstance(item, ChainPolicy)]
    for rule in rules_in_order(settings):
        if not rule.nft_table:
            tables["nat" if rule.is_nat else "filter"].append(f"-A {rule.iptables_words()}")
    return "".join("\n".join([f"*{table}", *lines, "COMMIT\n"]) for table, lines in tables.items() if lines)


def nft_script(settings: tuple[BaseSetting, ...]) -> str:
    """Return a node's native nftables rules, with their tables and chains, as an `nft` script."""
    rules = [rule for rule in rules_in_order(settings) if rule.nft_table]
    lines = []
    for rule in {rule.nft_chain: rule for rule in rules}.values():
        lines.append(f"add table inet {rule.nft_table}")
        lines.append(f"add chain {rule.nft_chain} {{ type filter hook {rule.chain.lower()} priority 0; }}")
    return "\n".join([*lines, *(f"add rule {rule.nft_chain} {rule.nft_words()}" for rule in rules)])


def nft_handle(rule: FirewallRule, settings: tuple[BaseSetting, ...]) -> int:
    """Return the handle that `rule` gets from `nft_script(settings)`. A table numbers its chains, then its rules."""
    rules = [other for other in rules_in_order(settings) if other.nft_table == rule.nft_table]
    return len({other.chain for other in rules}) + rules.index(rule) + 1
