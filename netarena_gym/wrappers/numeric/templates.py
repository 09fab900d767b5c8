"""The changes that `NumericRouting` can make, as command templates that are filled in from what has been read.

No template asks whether it would help. One gives `None` only if a value that it needs has not been seen. The functions'
names are part of `NumericRouting.action_names`.

A template is given the `View` of one node, and a `Side`: the direction from that node towards one end of the symptom's
path, with the interface and the next hop that lie that way.
"""

import re
from collections.abc import Callable

from netarena_gym.wrappers.numeric import view as outputs
from netarena_gym.wrappers.numeric.view import Side, View


def bring_up(view: View, side: Side) -> str:
    """Return the command that brings the side's interface up."""
    return f"ip link set {side.interface.dev} up"


def reset_mtu(view: View, side: Side) -> str:
    """Return the command that sets the MTU of the side's interface to 1500."""
    return f"ip link set {side.interface.dev} mtu 1500"


def restore_address(view: View, side: Side) -> str:
    """Return the commands that give the side's interface its assigned address, and remove any other."""
    dev, cidr = side.interface.dev, side.interface.cidr
    others = [f"ip addr del {other} dev {dev}" for other in view.addresses(side) if other != cidr]
    return "; ".join([f"ip addr replace {cidr} dev {dev}", *others])


def delete_qdisc(view: View, side: Side) -> str:
    """Return the command that removes the root qdisc of the side's interface."""
    return f"tc qdisc del dev {side.interface.dev} root"


def delete_neighbour(view: View, side: Side) -> str:
    """Return the command that removes the next hop's neighbour entry."""
    return f"ip neigh del {side.next_hop} dev {side.interface.dev}"


def forward_on_interface(view: View, side: Side) -> str:
    """Return the command that turns forwarding on for the side's interface."""
    return f"sysctl -w net.ipv4.conf.{side.interface.dev}.forwarding=1"


def set_route(view: View, side: Side) -> str:
    """Return the command that sets a host's default route, or a router's route to the subnet of the side's end."""
    if not view.node.startswith("r"):
        return f"ip route replace default via {side.next_hop}"
    way = f"dev {side.interface.dev}" if side.is_direct else f"via {side.next_hop}"
    return f"ip route replace {side.end.subnet} {way}"


def delete_route(view: View, side: Side) -> str | None:
    """Return the command that deletes the route to the side's end, or else the first route."""
    route = view.route(side) or next(iter(view.lines(outputs.ROUTES)), None)
    return route and f"ip route del {route.removesuffix(' linkdown')}"


def delete_firewall_rule(view: View, side: Side) -> str | None:
    """Return the command that deletes the iptables rule that the side's traffic meets, or else the first."""
    rule = view.firewall_rule(side) or next(iter(view.lines(outputs.IPTABLES, "^-A")), None)
    return rule and f"iptables -D {rule.removeprefix('-A ')}"


def delete_nft_rule(view: View, side: Side) -> str | None:
    """Return the command that deletes the nftables rule that the side's traffic meets, or else the first."""
    rule = view.nft_rule(side) or next(iter(view.lines(outputs.NFT, r"addr.* # handle")), None)
    names = re.findall(r"^(?:table inet|chain) (\S+)", "\n".join(view.lines(outputs.NFT)), re.MULTILINE)
    return rule and f"nft delete rule inet {names[0]} {names[1]} handle {rule.split()[-1]}"


def delete_policy_rule(view: View, side: Side) -> str | None:
    """Return the command that deletes the policy rule that the side's traffic meets, or else the first."""
    rule = view.policy_rule(side) or next(iter(view.lines(outputs.RULES, r"^(?!0:|3276[67]:)\d+:")), None)
    return rule and f"ip rule del priority {rule.partition(':')[0]}"


def masquerade(view: View, side: Side) -> str:
    """Return the command that masquerades all traffic that leaves by the side's interface."""
    return f"iptables -t nat -A POSTROUTING -o {side.interface.dev} -j MASQUERADE"


FOR_A_SIDE: tuple[Callable[[View, Side], str | None], ...] = (
    *(bring_up, reset_mtu, restore_address, delete_qdisc, delete_neighbour, forward_on_interface, set_route),
    *(delete_route, delete_firewall_rule, delete_nft_rule, delete_policy_rule, masquerade),
)
FOR_THE_NODE = {
    "forward": "sysctl -w net.ipv4.ip_forward=1",
    "answer_pings": "sysctl -w net.ipv4.icmp_echo_ignore_all=0",
    "accept_by_default": "iptables -P FORWARD ACCEPT",
    "accept_replies": "iptables -I FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
}


def changes(view: View) -> list[str | None]:
    """Return the command of every template for the node in `view`, in the order of `NAMES`."""
    sided = [template(view, side) if side else None for side in view.sides for template in FOR_A_SIDE]
    return [*sided, *FOR_THE_NODE.values()]


NAMES = [
    *(f"{template.__name__} towards the {end}" for end in ("source", "target") for template in FOR_A_SIDE),
    *FOR_THE_NODE,
]
