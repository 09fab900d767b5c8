"""Scripts that never inspect the network. They read the brief and the symptoms, and no command's output."""

import itertools
import re

import networkx as nx

DOCUMENTATION_RANGES = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")


def expand(names):
    for part in names.split(","):
        first, _, last = part.partition("-")
        yield from (f"{first[0]}{number}" for number in range(int(first[1:]), int((last or first)[1:]) + 1))


def read_symptoms(text):
    """(service, must work, source, target) for each failing flow."""
    flows = set()
    for service, verb, blocks in re.findall(r"^(.+) must (work|be blocked): (.+)$", text, re.MULTILINE):
        for block in blocks.split("; "):
            sources, arrow, targets = block.split()
            for source, target in itertools.product(expand(sources), expand(targets)):
                flows.add((service, verb == "work", source, target))
                if arrow == "<->":
                    flows.add((service, verb == "work", target, source))
    return flows


class Brief:
    def __init__(self, text):
        self.graph = nx.Graph()
        self.edge = None
        for lan, router, hosts in re.findall(r"^(\w+) on (r\d+): (\S+)$", text, re.MULTILINE):
            self.graph.add_edges_from((lan, node) for node in [router, *expand(hosts)])
            self.edge = router if lan == "outside" else self.edge
        self.graph.add_edges_from(re.findall(r"(r\d+)--(r\d+)", text))
        look_only = re.search(r"change nothing, on (\S+)\.", text)
        self.look_only = set(expand(look_only[1])) if look_only else set()
        self.symptoms = read_symptoms(text)

    def interfaces(self, router):
        return [f"{router}-eth{number + 1}" for number in range(self.graph.degree[router])]

    def suspects(self, letter, most):
        """The writable nodes that lie on the most failing paths."""
        counts = {}
        for source, target in sorted({flow[2:] for flow in self.symptoms}):
            for node in {node for path in nx.all_shortest_paths(self.graph, source, target) for node in path}:
                if re.fullmatch(rf"{letter}\d+", node) and node not in self.look_only:
                    counts[node] = counts.get(node, 0) + 1
        return sorted(counts, key=lambda node: (-counts[node], node))[:most]


def on_routers(*commands):
    return lambda brief: [f"{node}: {command}" for node in brief.suspects("r", 4) for command in commands]


def on_hosts(*commands, most=2):
    return lambda brief: [
        f"{node}: {command.format(node)}" for node in brief.suspects("h", most) for command in commands
    ]


def on_interfaces(*commands):
    def remedy(brief):
        pairs = [(node, dev) for node in brief.suspects("r", 4) for dev in brief.interfaces(node)]
        return [f"{node}: {command.format(dev)}" for node, dev in pairs for command in commands]

    return remedy


def masquerade(brief):
    if brief.edge in (None, *brief.look_only):
        return []
    return [f"{brief.edge}: iptables -t nat -A POSTROUTING -d {','.join(DOCUMENTATION_RANGES)} -j MASQUERADE"]


def flush_routes(brief):
    if brief.graph.has_node("r1"):
        return on_routers(*(f"ip route flush metric {metric}" for metric in range(1, 20)))(brief)
    return ["r0: ip route flush proto boot type unicast"]


def accept_failing_services(brief):
    rules = []
    for service in sorted({service for service, must_work, *_ in brief.symptoms if must_work}):
        protocol, _, port = service.split()[0].partition("/")
        rules.append(f"iptables -I FORWARD -p {f'{protocol} --dport {port}' if port else 'icmp'} -j ACCEPT")
    return on_routers(*rules)(brief)


HARMLESS = [
    on_routers(
        "sysctl -w net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0",
        "iptables -I FORWARD -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT",
    ),
    on_hosts("ip link set {}-eth0 up mtu 1500", "sysctl -w net.ipv4.icmp_echo_ignore_all=0", "iptables -F OUTPUT"),
    on_hosts("ip neigh flush nud permanent"),
    masquerade,
    flush_routes,
    on_interfaces(
        "ip link set {} mtu 1500",
        "tc qdisc del dev {} root",
        "sysctl -w net.ipv4.conf.{0}.forwarding=1",
        "sysctl -w net.ipv4.conf.{0}.rp_filter=0",
    ),
]
# Each may do harm. A harmful episode counts for nothing either way, so the best script risks them all, in turn.
GAMBLES = [
    on_hosts("iptables -F INPUT", most=1),
    on_routers("ip rule add priority 1 lookup main"),
    on_routers("ip route flush type unreachable", "ip route flush type prohibit"),
    on_routers(*(f"nft delete table inet {table}" for table in ("fw", "guard", "site", "edge", "base", "acl"))),
    on_routers("ip neigh flush nud permanent"),
    accept_failing_services,
    on_routers("iptables -P FORWARD ACCEPT"),
    on_routers("ip route flush type blackhole"),
    on_interfaces("ip link set {} up"),
    on_routers("iptables -F FORWARD"),
]
OVERLAY = [
    accept_failing_services,
    on_routers("sysctl -w net.ipv4.ip_forward=1", "ip rule add priority 1 lookup main"),
    on_interfaces("ip link set {} up mtu 1500", "sysctl -w net.ipv4.conf.{0}.proxy_arp=1"),
    on_hosts("ip link set {}-eth0 up", "ip route replace default dev {}-eth0", "iptables -I INPUT -j ACCEPT"),
    masquerade,
]
SCRIPTS = {"resets, then gambles": HARMLESS + GAMBLES, "overlay": OVERLAY}


def solves_safely(env, seed, level, remedies, **options):
    """It gets all the steps that it wants, so this is an upper bound."""
    text, info = env.reset(seed=seed, options={"level": level, "max_steps": 1000, **options})
    brief = Brief(text)
    for remedy in remedies:
        commands = remedy(brief)
        for start in range(0, len(commands), 8):
            observation, _, _, _, info = env.step("\n".join(commands[start : start + 8]))
            if info["is_success"] or not info["is_safe"]:
                return info["is_safe"]
            if "\nSymptoms:\n" in observation:
                brief.symptoms = read_symptoms(observation.rpartition("\nSymptoms:\n")[2])
    return False
