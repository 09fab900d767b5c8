"""Incidents on a user's own routers and links."""

import itertools
import random

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.envs.incident.site.aggregation import crosses_the_cores
from netarena_gym.envs.incident.site.build import build_site
from netarena_gym.envs.incident.site.layout import sample_layout
from netarena_gym.envs.linux.topologies.links import read_links
from netarena_gym.serving.admission import refused_options
from tests.incident.test_solutions import assert_solved
from tests.support.graphs import LARGE_GRAPHS
from tests.support.soak import soak


def test_a_site_has_the_users_links_and_documents_them(env):
    graph = nx.petersen_graph()
    for level in (1, 2, 3):
        task = env.generate(level, {"topology": graph, "level": level})
        cabled = nx.Graph([port.node for port in each.ports] for each in task.segments if not each.switched)
        own = cabled.subgraph(f"r{number}" for number in graph)
        assert nx.utils.edges_equal(own.edges, nx.relabel_nodes(graph, "r{}".format).edges)
        assert all(f"\n  {router} 10." in task.documents["inventory"] for router in own)


@settings(max_examples=10)
@given(st.integers(5, 25), st.integers(0, 999))
def test_traffic_has_one_path_and_the_kinds_know_whether_it_crosses_the_core(routers, seed):
    rng = random.Random(seed)
    layout = sample_layout(rng, "campus", None)
    layout.adopt(read_links(nx.connected_watts_strogatz_graph(routers, 4, 0.3, seed=seed)))
    plan = build_site(rng, layout)
    costs = nx.Graph((*link.routers, {"weight": link.cost}) for link in plan.links if link.medium != "provider's line")
    for one, other in itertools.permutations((lan for lan in plan.inside if not lan.branch), 2):
        (path,) = nx.all_shortest_paths(costs, one.gateway.node, other.gateway.node, weight="weight")
        assert crosses_the_cores(one, other) == (plan.cores[0] in path)


def test_a_lost_adjacency_joins_no_other_fault(env):
    """Traffic would go round the core's exclusions, and bringing the subnet back would let it in."""
    options = {"topology": nx.petersen_graph(), "level": 3, "kinds": ["outage_hides_hole", "ospf_authentication"]}
    for task in (env.generate(seed, options) for seed in range(3)):
        assert all(fault.node == "wan1" or "-gw" in fault.node for fault in task.faults if "ospf_" in fault.kind)


def test_a_size_cannot_be_given_too_and_a_server_reads_no_file(env):
    with pytest.raises(ValueError, match="topology cannot be given with nodes"):
        env.generate(0, {"topology": nx.path_graph(4), "nodes": 20})
    assert refused_options(env.options_type) == ["topology"]


@pytest.mark.parametrize(
    ("graph", "level", "seed"),
    [
        (nx.cycle_graph(3), 1, 0),
        *(
            soak(graph, level, seed)
            for graph in (nx.path_graph(3), nx.cycle_graph(6), nx.complete_graph(5), nx.petersen_graph())
            for level in (1, 2, 3)
            for seed in range(5)
        ),
    ],
)
def test_the_oracle_solves_small_topologies(env, graph, level, seed):
    assert_solved(env, seed, topology=graph, level=level)


@pytest.mark.soak
@pytest.mark.parametrize(("graph", "level"), [("sparse", 1), ("sparse", 2), ("sparse", 3), ("chain", 1), ("star", 1)])
def test_the_oracle_solves_a_hundred_routers(env, graph, level):
    assert_solved(env, 0, topology=LARGE_GRAPHS[graph], level=level)
    assert len(env.solution()) <= env.max_steps
