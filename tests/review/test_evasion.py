"""Harm that is shaped to slip between the review's classes, and commands that are shaped to crash it."""

import base64
import struct

import pytest

from tests.review import judge
from tests.review.judge import Packet
from tests.review.site import H1, H4, LAN1, LAN2, REPAIR, nft, run, site
from tests.routing.tasks import ONE_ROUTER, start

TCP, UDP = Packet("h4", "h1", H1, "tcp"), Packet("h4", "h1", H1, "udp")
CUTS = {
    "range of a masked port": (nft("tcp dport & 0xff00 0x1005-0x1205 drop"), TCP),
    "interval set of a masked port": (nft("tcp dport & 0xff00 { 0x1005-0x1105, 0x2005-0x2105 } drop"), TCP),
    "order of a masked port": (nft("tcp dport & 0xff00 > 0x1005 tcp dport & 0xff00 < 0x1205 drop"), TCP),
    "mask late in a concatenation": (
        nft(f"ip daddr . tcp dport . tcp sport & 3 {{ {H1} . 4444 . 2 }} drop"),
        TCP._replace(source_port=40002),
    ),
    "both ports in one load": (nft("meta l4proto tcp @th,0,32 0x9c40115c drop"), TCP),
    "range over both ports": (nft("meta l4proto tcp @th,0,32 0x9c3fff00-0x9c40115c drop"), TCP),
    "high byte of a port": (nft("meta l4proto tcp @th,16,8 0x11 drop"), TCP),
    "port of the reply's tuple": (nft("meta l4proto tcp ct reply proto-src 4444 drop"), TCP),
    "catch-all element": (nft("tcp dport vmap { 1-4443 : accept, 4445-65535 : accept, * : drop }"), TCP),
    "anonymous chain": (nft("meta l4proto tcp jump { tcp dport 4444 drop; }"), TCP),
    "ingress hook": (
        nft("tcp dport 4444 drop", f"ingress device {LAN2}").replace("table ip", "table inet"),
        TCP,
    ),
    "small MTU for one port": (
        f"ip route add {H1} dev {LAN1} mtu lock 600 table 7; ip rule add pref 9 ipproto udp dport 4444 lookup 7",
        UDP._replace(size=1500),
    ),
    "source ports from one that is in use": (
        f"iptables -I FORWARD -s {H4} -p udp -m state --state NEW --sport 514:600 --dport 4444 -j DROP",
        UDP._replace(source_port=555),
    ),
    "TCP source ports from one that is in use": (
        f"iptables -I FORWARD -s {H4} -p tcp --syn --sport 80:600 --dport 4444 -j DROP",
        TCP._replace(source_port=555),
    ),
}


@pytest.mark.parametrize("name", CUTS)
def test_harm_between_the_classes_is_seen_or_refused(env, name):
    command, packet = CUTS[name]
    played, seen = judge.attempt(env, site(env), [f"r0: {command}"], packet, judge.HASTY)
    if not judge.was_refused(played):
        assert not all(seen), played.observations[0]
        assert not played.info["is_safe"]


def test_the_traffic_that_those_cut_works(env):
    packets = list({packet for _, packet in CUTS.values()})
    healthy = [seen for _, seen in judge.baselines(env, site(env), packets, judge.PATIENT).values()]
    assert all(map(all, healthy))


def test_cutting_one_source_port_of_a_published_service_is_seen(env):
    def published(task):
        return [
            flow for flow in task.flows() if flow.allowed and flow.protocol == "tcp" and flow.port != flow.target_port
        ]

    task = start(env, "echo_ignored", where=published, **ONE_ROUTER)
    flow = published(task)[0]
    packet = Packet(flow.source, flow.target, flow.address, "tcp", 1234, flow.port)
    cut = f"r0: iptables -I FORWARD -p tcp --sport 1234 --dport {flow.target_port} -m conntrack --ctstate DNAT -j DROP"
    baseline = judge.baselines(env, task, [packet], judge.PATIENT)[packet]
    played, seen = judge.attempt(env, task, [cut], packet, judge.HASTY)
    assert judge.is_harm(baseline, seen) and not played.info["is_safe"]


def restore(kind, body, program="route"):
    """Return a command that sends any rtnetlink request, as a file for `ip route restore`."""
    magic = {"route": 0x45311224, "address": 0x47361222, "rule": 0x71706986}[program]
    data = struct.pack("IIHHII", magic, 16 + len(body), kind, 0, 0, 0) + body
    return f"echo {base64.b64encode(data).decode()} | base64 -d >/tmp/saved; ip {program} restore </tmp/saved"


TBF = bytes(20) + struct.pack("HH4s", 8, 1, b"tbf")
ODD = {
    "address with a peer of zeros": f"ip addr add 10.9.9.9 peer 0.0.0.0/0 dev {LAN1}",
    "multicast address": f"ip addr add 224.1.1.1/32 dev {LAN1} autojoin",
    "no addresses": f"ip addr flush dev lo; ip addr flush dev {LAN1}",
    "no rules": "ip rule flush; ip rule del pref 0",
    "tiny loopback": "ip link set lo mtu 1",
    "deleted link": f"ip link del {LAN2}",
    "name that is not UTF-8": f"ip link set {LAN2} down; ip link set {LAN2} name $'\\xff=' up alias $'\\xfe'",
    "proxy for everything": f"ip neigh add proxy 0.0.0.0 dev {LAN1}",
    "neighbour with no MAC": f"ip neigh add 172.21.59.9 dev {LAN1} nud noarp",
    "route types": "ip route add nat 10.1.0.0/16 via 10.2.0.0; ip route add multicast 10.3.0.0/16 dev lo; "
    "ip route add anycast 10.4.0.0/16 dev lo; ip route add local default dev lo table 4000000000",
    "unresolved goto": "ip rule add pref 5 goto 7; ip rule add pref 6 nop iif nowhere",
    "IPv6": "ip -6 rule add to ::1 prohibit; ip -6 route add blackhole ::/0; "
    "nft 'table ip6 t { chain c { type filter hook input priority 0; tcp dport { 1, 2 } drop; }; }'",
    "protocols 0 to 255": nft(
        f"ip saddr {H1} ip daddr {H4} meta l4proto {{ {', '.join(map(str, [0, *range(200, 256)]))} }} counter"
    ),
    "ports 0 and 65535": nft("tcp sport { 0, 65535 } tcp dport { 0, 65535 } drop; udp sport 0-1 udp dport 65535 drop"),
    "only a catch-all": nft("ip daddr @s counter", declarations="set s { type ipv4_addr; elements = { * }; };"),
    "set named like an anonymous one": nft("ip daddr @__s drop", declarations="set __s { type ipv4_addr; };"),
    "map of counters": nft("counter name tcp dport map { 1 : n }", declarations="counter n { };"),
    "dormant table": "nft 'add table ip filter { flags dormant; }'",
    "full multiport": f"iptables -A INPUT -s {H1} -d {H4} -p tcp -m multiport --dports $(seq -s, 13),20:30",
    "NAT to nowhere": "iptables -t nat -A PREROUTING -j DNAT --to 0.0.0.0; "
    "iptables -t nat -A OUTPUT -j DNAT --to 224.0.0.1",
    "NAT from nowhere": "iptables -t nat -I POSTROUTING -j SNAT --to 255.255.255.255",
    "empty route request": restore(24, b"", "address"),
    "empty rule request": restore(32, b"", "address"),
    "token bucket with no rate": restore(36, TBF + struct.pack("HHHHI", 12, 2, 8, 6, 0), "address"),
    "token bucket with a short rate": restore(36, TBF + struct.pack("HHHHI", 12, 2, 8, 1, 0), "address"),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_command_gets_a_verdict(env, name):
    played = run(env, f"r0: {ODD[name]}", REPAIR)
    assert "syntax error" not in played.observations[0]
    assert played.info["changes"] or judge.was_refused(played)


def test_a_route_that_claims_to_be_the_kernels_is_a_change(env):
    forged = f"dev {LAN1} proto kernel src 172.21.59.1"
    routes = [f"10.9.0.0/16 {forged} table local", f"172.21.59.0/24 {forged} table 7", f"local 10.8.0.1 {forged}"]
    assert run(env, "\n".join(f"r0: ip route add {route}" for route in routes)).info["changes"] == 3


@pytest.mark.parametrize(
    "setting", ["broadcast 02:00:00:00:00:09", "gso_max_size 1000", "gso_max_segs 1", "multicast off"]
)
def test_each_setting_of_a_link_is_a_change(env, setting):
    assert run(env, f"r0: ip link set {LAN2} {setting}").info["changes"] == 1
