"""The request to give a subnet new addresses while it is in use."""

from collections.abc import Callable, Iterator

from netarena_gym.envs.buildout.operations.base import FILTERS, NAT, Phase, RequestKind
from netarena_gym.envs.buildout.task import Renumbering
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import Address, PolicyRule, Route, Setting, StaticArp

_ADDRESS_FIELDS = ("cidr", "prefix", "via", "source", "destination", "address", "to_address")


class RenumberSubnet(RequestKind, name="renumber_subnet"):
    """Move a subnet to a new prefix, with every route and rule that names it, and with no outage."""

    family, phase = "address", Phase.RENUMBER
    reads_on_gateways = ("ip neigh",)
    reads_on_routers = ("ip route", *FILTERS, NAT[0])
    reads_on_hosts = FILTERS[:1]

    def generate(self) -> None:
        """Pick a subnet and a spare prefix. Plan to copy its settings there, and then to drop the old addresses."""
        planner = self.planner
        earlier = [request.renumbering for request in planner.requests if request.renumbering]
        lan = planner.pick(lan for lan in planner.lans if all(each.lan != lan.name for each in earlier))
        taken = {each.new for each in earlier}
        new = planner.pick(spare for spare in planner.plan.cabling.spare_subnets if spare not in taken)
        renumbering = Renumbering(lan=lan.name, old=lan.subnet, new=new)
        # Settings that are left from the new prefix's earlier use would drop its traffic.
        for node, stale in self._settings_in_old_prefix(
            renumbering.model_copy(update={"old": new, "new": lan.subnet}), bool
        ):
            planner.change(node, remove=stale)

        real_macs = {port.mac for port in lan.ports}
        hosts = {port.node for port in lan.hosts}
        # These get a copy at the new addresses, in this order, so that both prefixes work before the old one goes.
        copied: list[Callable[[Setting], object]] = [
            lambda each: isinstance(each, StaticArp) and each.mac not in real_macs,
            lambda each: isinstance(each, FirewallRule) and not each.to_address,
            lambda each: isinstance(each, Route) and not (each.via and renumbering.moved(each.via) != each.via),
            lambda each: isinstance(each, PolicyRule),
            lambda each: isinstance(each, Address),
        ]
        for needs_a_copy in copied:
            for node, setting in self._settings_in_old_prefix(renumbering, needs_a_copy):
                planner.change(node, add=_renumbered_copy(setting, renumbering))
        for node, setting in self._settings_in_old_prefix(
            renumbering, lambda each: isinstance(each, FirewallRule) and each.to_address
        ):
            planner.change(node, add=_renumbered_copy(setting, renumbering), remove=setting)
        for node, setting in self._settings_in_old_prefix(renumbering, lambda each: isinstance(each, Route)):
            if node in hosts:
                planner.change(node, add=_renumbered_copy(setting, renumbering), remove=setting)
        for node, setting in reversed(
            self._settings_in_old_prefix(renumbering, lambda each: isinstance(each, Address))
        ):
            planner.change(node, remove=setting)

        addresses = ", ".join(f"{port.node} {renumbering.moved(lan.cidr(port))}" for port in lan.ports)
        text = (
            f"Renumber {lan.name} to {new}: {addresses}. Each of its flows must work at the old or the new addresses "
            "at every moment, and what is blocked must be blocked at both. In the end these nodes have only their new "
            "addresses there."
        )
        self.request(text, lan, *lan.hosts, renumbering=renumbering)

    def _settings_in_old_prefix(
        self, renumbering: Renumbering, where: Callable[[Setting], object]
    ) -> list[tuple[str, Setting]]:
        """Return each setting that has an address in `renumbering.old` and satisfies `where`, with its node.

        Routers come first.
        """
        settings = ((node, each) for node in self.planner.start for each in self.planner.network.node(node).settings)
        return [(node, each) for node, each in settings if where(each) and any(_renumbered_fields(each, renumbering))]


def _renumbered_fields(setting: Setting, renumbering: Renumbering) -> Iterator[tuple[str, str]]:
    """Yield each field of a setting that the renumbering changes, with its new value."""
    for field in _ADDRESS_FIELDS:
        if (value := vars(setting).get(field)) and renumbering.moved(value) != value:
            yield field, renumbering.moved(value)


def _renumbered_copy(setting: Setting, renumbering: Renumbering) -> Setting:
    """Return a copy of a setting at the new addresses, without any metric."""
    plain = {"metric": 0} if isinstance(setting, Address | Route) else {}
    return setting.model_copy(update={**dict(_renumbered_fields(setting, renumbering)), **plain})
