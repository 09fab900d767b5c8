"""Faults in which a firewall lets too little through, or too much.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.linux.blueprint import POSITION_STEP
from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.faults.traffic import some_addresses
from netarena_gym.envs.routing.site import Site, Spot
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.firewall import ChainPolicy, FirewallRule


def _admitting_rule(site: Site) -> tuple[Spot, FirewallRule]:
    """Pick a firewall on the flow's path, and its rule that lets the flow's service through."""
    rules = ((spot, spot.deciding_rule()) for spot in site.spots if spot.forwards)
    return site.pick((spot, rule) for spot, rule in rules if rule and rule.port)


class RuleOrder(Fault, name="rule_order"):
    """The rule that admits a service stands below the rule that refuses all else."""

    family = "firewall"
    traffic = "services"

    def inject(self, site: Site) -> None:
        firewall, rule = _admitting_rule(site)
        last = firewall.setting(FirewallRule, lambda other: other.target != "ACCEPT" and firewall.is_matched_by(other))
        firewall.change(rule, position=last.position + POSITION_STEP // 2)


class RuleWrongPort(Fault, name="rule_wrong_port"):
    """The rule that admits a service has a typing error in its port."""

    family = "firewall"
    traffic = "services"

    def inject(self, site: Site) -> None:
        firewall, rule = _admitting_rule(site)
        firewall.change(rule, port=site.pick([rule.port + 1, rule.port - 1, rule.port + 10]))


class PortBlocked(Fault, name="port_blocked"):
    """One service's port is blocked, on a router or on its host."""

    family = "firewall"
    traffic = "services"

    def inject(self, site: Site) -> None:
        spot = site.pick([site.router, site.host])(lambda spot: spot.hop.incoming and not spot.packet.is_reply)
        spot.add_firewall_rule(
            protocol=spot.packet.protocol, port=spot.packet.port, target=site.pick(["DROP", "REJECT"])
        )


class NftHiddenDrop(Fault, name="nft_hidden_drop"):
    """A native nftables rule drops traffic, and `iptables -L` does not show it."""

    family = "firewall"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.add_firewall_rule(nft=True, target="DROP", **some_addresses(site, router))


class EstablishedMissing(Fault, name="established_missing"):
    """A stateful firewall has lost the rule that lets replies back in."""

    family = "firewall"
    traffic = "services"

    def inject(self, site: Site) -> None:
        firewall = site.router(lambda router: router.packet.is_reply and router.deciding_rule())
        firewall.remove(firewall.setting(FirewallRule, lambda rule: rule.established and not rule.nft_table))


class FirewallTooWide(Fault, name="firewall_too_wide"):
    """A rule admits more ports, or more sources, than it should."""

    family = "firewall"
    traffic = "blocked"

    def inject(self, site: Site) -> None:
        firewall = site.router()
        rule = firewall.setting(FirewallRule, lambda rule: rule.target == "ACCEPT" and rule.port)
        source, port = site.pick([(rule.source, 0), (ANYWHERE, rule.port)])
        firewall.change(rule, source=source, port=port)


class StrayAccept(Fault, name="stray_accept"):
    """An ACCEPT rule left over from debugging lets blocked traffic in."""

    family = "firewall"
    traffic = "blocked"

    def inject(self, site: Site) -> None:
        firewall = site.router(lambda router: router.node == site.spots[-1].node)
        firewall.add_firewall_rule(target="ACCEPT", **some_addresses(site, firewall))


class DefaultDenyMissing(Fault, name="default_deny_missing"):
    """The firewall no longer refuses what no rule admits."""

    family = "firewall"
    traffic = "blocked"

    def inject(self, site: Site) -> None:
        firewall = site.router(lambda router: router.node == site.spots[-1].node)
        catch_all = firewall.settings(
            FirewallRule,
            lambda rule: rule == firewall.deciding_rule() and rule.source == ANYWHERE and not rule.protocol,
        )
        firewall.remove(site.pick(catch_all) if catch_all else firewall.setting(ChainPolicy))
