"""Users' networks of more routers than a generated one has, and the speed-ups that they rely on."""

import itertools

import networkx as nx
import pytest

from netarena_gym.envs.dynamic_routing.prompt import shortened
from netarena_gym.envs.dynamic_routing.simulator.network import RoutingSimulator
from netarena_gym.envs.dynamic_routing.simulator.ospf import Ospf, V0Ospf
from netarena_gym.envs.dynamic_routing.symptoms import SimulatedSymptoms
from netarena_gym.envs.dynamic_routing.task import protocol_of
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.faults import Stage
from tests.dynamic_routing.support import FABRIC, OSPF, SYSTEMS, check_solution
from tests.support.graphs import LARGE_GRAPHS
from tests.support.soak import seed_ranges, soak

RELEASED = [
    (nx.petersen_graph(), 1, ["c502403dc25b0b91", "48156a51a7874a71", "70cb61c7745d431b"]),
    (nx.petersen_graph(), 2, ["b37f25c0363a8311", "ac9786a91dacd1b4", "c8df5355dc5d7159"]),
    (nx.cycle_graph(8), 3, ["1185cdbcb74cf738", "89878151483643d1", "a221a816ae952227"]),
    soak(nx.petersen_graph(), 3, ["d38a1d3336f2d9d6", "aba476dac0e6759e", "ec4daa9672caeeed", "f24cb9c0d9b8a258"]),
]


@pytest.mark.parametrize(("graph", "level", "ids"), RELEASED)
def test_a_topology_keeps_the_tasks_that_it_had_in_the_release(env, graph, level, ids):
    assert [env.generate(seed, {"topology": graph, "level": level}).id for seed in range(len(ids))] == ids


@pytest.mark.parametrize("ospf", [Ospf, V0Ospf])
@pytest.mark.parametrize("seeds", seed_ranges(15, 400))
def test_a_simulation_that_reuses_the_healthy_one_equals_a_fresh_one(env, seeds, ospf):
    for task in map(env.generate, seeds):
        wiring = Wiring(task.segments)
        symptoms = SimulatedSymptoms(wiring, protocol_of(task.shape), task.at({}), ospf)
        numbers = range(len(task.faults))
        parts = [part for count in range(len(numbers) + 1) for part in itertools.combinations(numbers, count)]
        broken = {tuple(task.faults[n] for n in part): task.at(dict.fromkeys(part, Stage.PRESENT)) for part in parts}
        fresh = {faults: RoutingSimulator(wiring, routers, ospf=ospf).tables for faults, routers in broken.items()}
        failing = {faults: task.checks().failing(tables) for faults, tables in fresh.items()}
        for these, those in itertools.combinations(fresh, 2):
            assert symptoms.differ(these, those) == (failing[these] != failing[those])
        assert all(symptoms.simulation(faults).tables == tables for faults, tables in fresh.items())


def test_a_long_list_of_symptoms_is_cut_and_says_so():
    pings, *_, last = lines = shortened(["ping must work: " + "; ".join(["h1 -> h2"] * 25), *["r0 must learn"] * 39])
    assert len(lines) == 31 and last == "... and 10 more like these"
    assert pings.count("h1 -> h2") == 20 and pings.endswith("; ... and 5 more like these")


def test_every_link_of_a_dense_network_gets_a_subnet(env):
    task = env.generate(0, {"topology": nx.complete_graph(17), "level": 1, "kinds": "bgp_missing_network"})
    assert len(Wiring(task.segments).all_ends()) == 2 * 136


@pytest.mark.soak
@pytest.mark.parametrize(
    ("graph", "level", "shape"),
    [
        *(("sparse", level, shape) for level in (1, 2, 3) for shape in (OSPF, FABRIC, SYSTEMS)),
        *((graph, 1, shape) for graph in ("chain", "star", "leaf-spine") for shape in (OSPF, FABRIC, SYSTEMS)),
    ],
)
def test_the_oracle_solves_a_hundred_routers(env, graph, level, shape):
    options = {"topology": LARGE_GRAPHS[graph], "level": level}
    check_solution(env, next(seed for seed in range(99) if env.generate(seed, options).shape == shape), **options)
    assert len(env.unwrapped.snapshot()["brief"]) < 16_000
