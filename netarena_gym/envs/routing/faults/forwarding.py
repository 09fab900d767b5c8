"""Faults in which a router does not forward.

Each class is a kind of fault, and its `inject()` puts that fault on one node of a healthy network.
"""

from netarena_gym.envs.routing.faults.base import Fault
from netarena_gym.envs.routing.site import Site
from netarena_gym.netmodel.firewall import ChainPolicy


class ForwardingSysctl(Fault, name="forwarding_sysctl"):
    """IP forwarding is turned off."""

    family = "forwarding"

    def inject(self, site: Site) -> None:
        site.router().switch("ip_forward", on=False)


class ForwardingInterface(Fault, name="forwarding_interface"):
    """Forwarding is turned off for one interface."""

    family = "forwarding"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.switch(f"conf.{router.incoming}.forwarding", on=False)


class ForwardingPolicy(Fault, name="forwarding_policy"):
    """The FORWARD chain's policy is DROP, though its rules count on ACCEPT."""

    family = "forwarding"

    def inject(self, site: Site) -> None:
        site.router(lambda router: not router.deciding_rule()).add(ChainPolicy(chain="FORWARD", target="DROP"))


class ForwardingRule(Fault, name="forwarding_rule"):
    """An `ip rule` refuses all that arrives on one interface."""

    family = "forwarding"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.add_policy_rule(incoming=router.incoming, action=site.pick(["prohibit", "blackhole", "unreachable"]))


class ForwardingSubnet(Fault, name="forwarding_subnet"):
    """Nothing from one subnet is forwarded."""

    family = "forwarding"

    def inject(self, site: Site) -> None:
        router = site.router()
        router.add_firewall_rule(source=router.source_subnet, target="DROP")
