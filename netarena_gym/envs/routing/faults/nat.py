"""Faults in which address translation is missing or wrong.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site
from netarena_gym.netmodel.firewall import FirewallRule


class MasqueradeMissing(Fault, name="masquerade_missing"):
    """Packets leave for the outside with private addresses, so no reply finds its way back."""

    family = "nat"
    traffic = "outbound"

    def inject(self, site: Site) -> None:
        edge = site.router(lambda router: router.deciding_rule("POSTROUTING"))
        edge.remove(edge.setting(FirewallRule, lambda rule: rule.target == "MASQUERADE"))


class DnatWrong(Fault, name="dnat_wrong"):
    """A published port leads to the wrong host or the wrong port."""

    family = "nat"
    traffic = "published"

    def inject(self, site: Site) -> None:
        edge = site.router(lambda router: router.settings(FirewallRule, lambda rule: rule.target == "DNAT"))
        rule = edge.setting(FirewallRule, lambda rule: rule.target == "DNAT")
        server = site.host(lambda host: host.node == site.flow.target)
        address, port = site.pick([(server.unused_address(), rule.to_port), (rule.to_address, rule.to_port + 1)])
        edge.change(rule, to_address=address, to_port=port)
