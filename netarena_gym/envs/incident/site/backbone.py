"""The roles of a user's own routers in a site: which is the core, which have subnets, and what their links cost."""

import random
from typing import NamedTuple

import networkx as nx

from netarena_gym.envs.linux.topologies.links import Links, count_routers

_CENTRAL_ROUTERS, _ACCESS_ROUTERS = 3, (3, 4, 5, 6)
_MAX_HOPS_TO_A_SUBNET = 25  # Two such paths fit within a packet's 64 hops.
_COSTS = range(10, 101, 10)


class Backbone(NamedTuple):
    """A user's topology as the headquarters' network. Its routers are `r0`, `r1` and so on."""

    routers: list[str]
    core: str
    """The router on which the edge firewall and the branches' hub hang."""
    access: list[str]
    """The routers that have subnets."""
    links: list[tuple[str, str, int]]
    """The ends of each link, with the nearer to the core first, and its OSPF cost."""


def sample_backbone(rng: random.Random, links: Links) -> Backbone:
    """Choose the roles and the costs. The core and each access router have a single cheapest path to every router.

    So a rule on the way is sure to meet its traffic, in both directions.
    """
    graph = nx.Graph()
    graph.add_nodes_from(f"r{number}" for number in range(count_routers(links)))
    graph.add_edges_from((f"r{one}", f"r{other}", {"weight": rng.choice(_COSTS)}) for one, other in links)
    hops = dict(nx.all_pairs_shortest_path_length(graph))
    central = sorted((name for name in graph if len(graph[name]) > 1), key=lambda name: sum(hops[name].values()))
    core = rng.choice(central[:_CENTRAL_ROUTERS])
    paths = nx.single_source_dijkstra_path(graph, core)
    near = [name for name in graph if 1 < len(paths[name]) <= _MAX_HOPS_TO_A_SUBNET]
    access = rng.sample(near, min(len(near), rng.choice(_ACCESS_ROUTERS)))
    while tied := _tied_links(graph, [core, *access]):
        for ends in tied:
            graph.edges[ends]["weight"] += rng.randint(1, 5)
    distance = nx.single_source_dijkstra_path_length(graph, core)
    costs = [(a, b, cost) if distance[a] <= distance[b] else (b, a, cost) for a, b, cost in graph.edges(data="weight")]
    return Backbone(list(graph), core, access, costs)


def _tied_links(graph: nx.Graph, sources: list[str]) -> list[tuple[str, str]]:
    """Return the last link of each path from one of these routers that is as cheap as another."""
    before = (nx.dijkstra_predecessor_and_distance(graph, source)[0] for source in sources)
    return [(other, name) for each in before for name, predecessors in each.items() for other in predecessors[1:]]
