"""A second solution to every kind, sent to the sandbox as an agent's code. It is given the brief's text and no more.

It shares no code with the package, and where many plans are right it picks others than `solution()` does.
"""

import itertools
import json
import re

BPS = "physical_capacity_bps"
STRING = r'"(?:[^"\\]|\\.)*"'
RATE = r"(\d+) ([GM]?)bps"


class Text:
    """One numbered part of a request."""

    def __init__(self, text):
        self.raw = text
        self.words = re.sub(STRING, "@", text)
        self.names = [name for name in map(json.loads, re.findall(STRING, text)) if not name.startswith("EK_")]
        self.rates = self.rates_after("")

    def rates_after(self, lead):
        return [int(n) * {"G": 10**9, "M": 10**6, "": 1}[unit] for n, unit in re.findall(lead + RATE, self.words)]

    def says(self, pattern):
        return re.search(pattern, self.words, re.IGNORECASE)


class Solver:
    def __init__(self, graph):
        self.graph = graph

    def solve(self, brief):
        lines = brief.split("## Request\n")[1].splitlines()
        readings = [
            ("A switch can take", self.provision),
            ("exactly", self.top_up),
            ("Safety:", self.decommission),
            (r"\d%", self.prune),
            ("A moved port", self.rebalance),
            ("lost capacity", self.rack_failure),
            ("remaining capacity", self.worst_failure),
            ("slower", self.upgrade),
            ("names in order", self.rank),
            ("how many|count the|the number of", lambda text: len(self.select(text))),
            ("submit", self.select),
            ("new port", self.add),
            ("bps", self.update),
            ("remov|take", lambda text: [self.remove(name) for name in text.names]),
        ]
        for line in lines[1:] if lines[0] == "Do these in order:" else lines:
            text = Text(line)
            answer = next(handler for pattern, handler in readings if text.says(pattern))(text)
        return answer if text.says("submit") else None

    def below(self, name, *kinds):
        found, pending = set(), [name]
        while pending:
            new = set(self.graph[pending.pop()]) - found - {name}
            found |= new
            pending += new
        return sorted((n for n in found if not kinds or set(kinds) & set(self.graph.nodes[n]["type"])), reverse=True)

    def ports(self, name):
        return self.below(name, "EK_PORT")

    def switches(self, name):
        return self.below(name, "EK_PACKET_SWITCH")

    def of_kind(self, *kinds):
        return [name for name, types in self.graph.nodes(data="type") if set(types) & set(kinds)]

    def blocks(self):
        return self.of_kind("EK_AGG_BLOCK", "EK_SPINEBLOCK")

    def bps(self, name):
        return sum(self.graph.nodes[node].get(BPS, 0) for node in [name, *self.below(name)])

    def new_port(self, switch, speed, name=None):
        name = name or f"extra-{len(self.graph)}"
        self.graph.add_node(name, type=["EK_PORT"], name=name, **{BPS: float(speed)})
        self.graph.add_edge(switch, name, type="RK_CONTAINS")

    def new_switch(self, text):
        found = re.search(
            rf"a new switch ({STRING}) of type (\[.*?\]), contained by ((?:{STRING}(?:, | and )?)+)", text.raw
        )
        if found:
            name, types = json.loads(found[1]), json.loads(found[2])
            self.graph.add_node(name, name=name, type=types[::-1])
            self.graph.add_edges_from(((parent, name) for parent in Text(found[3]).names), type="RK_CONTAINS")
            if "EK_CONTROL_POINT" in types:
                self.graph.add_edge(name, name, type="RK_CONTROLS")

    def add(self, text):
        self.new_switch(text)
        for name, speed in zip(text.names, text.rates, strict=False):
            self.new_port(text.names[len(text.rates)], speed, name)

    def remove(self, name):
        self.graph.remove_nodes_from([*self.below(name), name])
        self.graph.remove_nodes_from([n for n in self.of_kind("EK_RACK", "EK_CONTROL_DOMAIN") if not self.graph[n]])

    def update(self, text):
        for name in self.ports(text.names[0]) if text.says("every port of") else text.names:
            self.graph.nodes[name][BPS] = text.rates[0]

    def kind_asked(self, text):
        for word, kind in [("aggregation", "EK_AGG_BLOCK"), ("switches", "EK_PACKET_SWITCH"), ("ports", "EK_PORT")]:
            if text.says(word):
                return kind
        return None

    def select(self, text):
        found = {node for name in text.names for node in self.below(name, self.kind_asked(text))}
        if text.says("leaving out"):
            found -= set(self.below(text.names[-1]))
        return {node for node in found if self.bps(node) >= max(text.rates, default=0)}

    def rank(self, text):
        kind = self.kind_asked(text)
        sign = -1 if text.says("highest|lowest")[0] == "highest" else 1
        order = sorted(self.below(text.names[0], kind) if kind else text.names, key=lambda n: sign * self.bps(n))
        top = text.says(r"first (\d+) names")
        return tuple(order[: int(top[1])] if top else order)

    def upgrade(self, text):
        [threshold] = text.rates_after("(?:below|less than) ")
        speed = text.rates_after("to ")[0]
        for switch in [switch for switch in self.switches(text.names[0]) if self.bps(switch) < threshold]:
            for port in self.ports(switch):
                if self.bps(port) < speed:
                    self.graph.nodes[port][BPS] = speed

    def loss(self, block, racks):
        return sum(map(self.bps, set(self.switches(block)) & {s for rack in racks for s in self.switches(rack)}))

    def rack_failure(self, text):
        return {block: lost for block in self.blocks() if (lost := self.loss(block, text.names))}

    def worst_failure(self, text):
        racks = {rack: set(self.switches(rack)) for rack in self.of_kind("EK_RACK")}
        return {
            block: min(sum(map(self.bps, set(self.switches(block)) - down)) for down in racks.values())
            for block in text.names
        }

    def provision(self, text):
        [threshold] = text.rates_after("(?:below|less than) ")
        [goal] = text.rates_after("(?:at least|reaches) ")
        room = int(text.says(r"at most (\d+) new")[1])
        for block in set(self.blocks()) & set(self.below(text.names[0])):
            if self.bps(block) < threshold:
                slots = sorted([(max(map(self.bps, self.ports(s))), s) for s in self.switches(block)] * room)
                while (missing := goal - self.bps(block)) > 0:
                    speed, switch = slots.pop()
                    self.new_port(switch, min(speed, missing))

    def top_up(self, text):
        [goal] = text.rates_after("exactly ")
        speeds = [rate for rate in text.rates if rate != goal]
        missing = goal - self.bps(text.names[0])
        mixes = (mix for n in itertools.count() for mix in itertools.combinations_with_replacement(speeds, n))
        for speed in next(mix for mix in mixes if sum(mix) == missing):
            self.new_port(self.switches(text.names[0])[0], speed)

    def decommission(self, text):
        [switch], [ceiling] = text.names, text.rates
        [block] = [block for block in self.blocks() if switch in self.graph[block]]
        before = self.bps(block)
        self.remove(switch)
        while (missing := before - self.bps(block)) > 0:
            port = min(self.ports(block), key=self.bps)
            self.graph.nodes[port][BPS] = min(ceiling, self.bps(port) + missing)

    def prune(self, text):
        percent = int(text.says(r"(\d+)%")[1])
        for switch in self.switches(text.names[0]):
            spare, before, kept = sorted(self.ports(switch), key=self.bps), self.bps(switch), 0
            while kept * 100 < before * percent:
                kept += self.bps(spare.pop())
            self.graph.remove_nodes_from(spare)

    def rebalance(self, text):
        self.new_switch(text)
        switches = sorted(self.switches(text.names[-1]), key=lambda switch: -len(self.ports(switch)))
        share, odd = divmod(len(self.ports(text.names[-1])), len(switches))
        wanted = {switch: share + (place < odd) for place, switch in enumerate(switches)}
        loose = [(switch, port) for switch in switches for port in self.ports(switch)[wanted[switch] :]]
        self.graph.remove_edges_from(loose)
        for switch in switches:
            while len(self.ports(switch)) < wanted[switch]:
                self.graph.add_edge(switch, loose.pop()[1], type="RK_CONTAINS")
