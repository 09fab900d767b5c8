"""Odd-one-out rules, which name the faulty nodes from the looks of their settings and read no document.

They know the generator from many healthy sites. A setting is odd if healthy nodes of that role seldom have one of its
shape, and so is the lack of a shape that they nearly always have. Oddest of all are the few things that no healthy site
has, such as a next hop that nobody owns.
"""

import re
from collections import Counter

from netarena_gym.envs.dynamic_routing.statements import Shutdown
from netarena_gym.envs.incident.config.files import FileLine
from netarena_gym.envs.incident.config.items import layer_of
from netarena_gym.envs.incident.config.kernel import TrackedFlow
from netarena_gym.netmodel.settings import LinkDown, Mtu, Qdisc, StaticArp, Sysctl
from netarena_gym.netmodel.tunables import Tunable

_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+(/\d+)?|[0-9a-f]*:[0-9a-f:]+(/\d+)?")
_ARBITRARY = {"position", "priority", "sequence", "mac", "key", "vni", "asn", "remote_as", "mark", "stack", "version"}
_NAMES = {"name", "route_map", "prefix_list"}
_BY_A_SHARE_OF_ALL = 0.97


def role(task, node):
    return task.inventory[node].role if task.inventory[node].subnets else re.sub(r"\d|.*-", "", node)


def _words(task, node, value):
    """A value without what is particular to its site: an address keeps its length, and an interface its use."""
    text = _ADDRESS.sub(lambda found: f"address{found[1] or found[2] or ''}", str(value))
    for segment in task.segments:
        for port in (port for port in segment.ports if port.node == node):
            text = text.replace(port.dev, "lan" if segment.switched else "link")
    return text


def shapes(task, node, item):
    """Yield the shapes of a setting: its type with the fields that it uses, and with the value of each."""
    if isinstance(item, FileLine):
        yield item.path, re.sub(r"[\w-]+(?=\.)|(?<=,)[\w+/]{40,}", "x", _words(task, node, item.text))[:40]
        return
    fields = {name: value for name, value in item.model_dump(exclude_defaults=True).items() if name not in _ARBITRARY}
    if layer_of(item) != "kernel":
        fields = {name: value for name, value in fields.items() if name not in _NAMES}
    fields["table"] = fields.get("table") if fields.get("table") in ("nat", "legacy") else ""
    fields["chain"] = re.sub(r"^to.*", "to", fields.get("chain", "").lower())
    yield item.type, *sorted(fields)
    for name, value in fields.items():
        for each in value if isinstance(value, tuple) else [value]:
            words = "" if name == "argument" else _words(task, node, each)
            yield item.type, fields["chain"], fields.get("action"), name, words


def _shapes_of(task, node, items):
    return {shape for item in items for shape in shapes(task, node, item)}


def _is_never_healthy(task, item):
    ports = [port for segment in task.segments for port in segment.ports]
    owned = {*(port.address for port in ports), *(node.addresses[0] for node in task.inventory.values()), "127.0.0.1"}
    named = " ".join(str(getattr(item, name, "")) for name in ("via", "remote", "address", "argument", "text"))
    hosts = [each for each in re.findall(r"\d+\.\d+\.\d+\.\d+", named) if not each.startswith("203.")]
    return (
        not owned.issuperset(hosts)
        or (isinstance(item, StaticArp) and item.mac not in {port.mac for port in ports})
        or (isinstance(item, Sysctl) and not item.on)
        or (isinstance(item, Tunable) and not item.value and "ratelimit" not in item.path)
        or (isinstance(item, Mtu) and item.size < 1500)
        or (isinstance(item, Qdisc) and item.limit != 1000)
        or isinstance(item, LinkDown | TrackedFlow | Shutdown)
        or bool(getattr(item, "source_ports", ()))
    )


class OddOneOut:
    def __init__(self, tasks):
        self.nodes, self.seen = Counter(), Counter()
        for task in tasks:
            for node, items in task.healthy.items():
                self.nodes[role(task, node)] += 1
                self.seen.update((role(task, node), shape) for shape in _shapes_of(task, node, items))
        self.usual = {
            each: count for each, count in self.seen.items() if count > _BY_A_SHARE_OF_ALL * self.nodes[each[0]]
        }

    def _rarity(self, task, node, items):
        """The share of healthy nodes that are as odd as this one, in its oddest respect."""
        if any(_is_never_healthy(task, item) for item in items):
            return 0
        own, kind = _shapes_of(task, node, items), role(task, node)
        counts = [self.seen[kind, shape] for shape in own]
        counts += [self.nodes[kind] - n for (of, shape), n in self.usual.items() if of == kind and shape not in own]
        return (min(counts) + 1) / (self.nodes[kind] + 1)

    def suspects(self, task):
        """Return a task's nodes, the oddest first."""
        items = task.broken()
        return sorted(task.nodes, key=lambda node: self._rarity(task, node, items[node]))

    def names_the_faulty_nodes(self, task):
        """Whether each fault has a node to blame among the first suspects, who are as many as the faulty nodes."""
        named = set(self.suspects(task)[: len({fault.node for fault in task.faults})])
        return all(named & {fault.node, *(node for node, _ in fault.also)} for fault in task.faults)
