"""Cases worked out by hand on the small fabric of `support.py`."""

import pytest

from netarena_gym.envs.capacity.operations import CATALOG
from tests.capacity.support import DEVICE, G, attempt, result, small_task

ADD = {"kind": "add", "switch": "b", "ports": [("new", 25 * G)]}
ADD_SWITCH = {**ADD, "switch": "s", "types": DEVICE, "parents": ["m1", "r1", "dom"]}
INSTALL = f"""\
graph.add_node("s", name="s", type={list(DEVICE)})
graph.add_edges_from([("m1", "s"), ("r1", "s"), ("dom", "s")], type="RK_CONTAINS")
"""
LOOP = 'graph.add_edge("s", "s", type="RK_CONTROLS")\n'
REMOVE = {"kind": "remove", "nodes": ["g"]}
UPDATE = {"kind": "update", "nodes": ["b"], "whole_switch": True, "speed": 40 * G}
UPGRADE = {"kind": "upgrade", "scope": "m1", "threshold": 100 * G, "speed": 25 * G}
COUNT = {"kind": "count", "scopes": ["m1", "r2"], "role": "EK_PACKET_SWITCH"}
LIST = {"kind": "list", "scopes": ["m1"], "role": "EK_PORT", "floor": 40 * G}
# d 800, a 210, c and e 100, f and g 50, b 20
RANK = {"kind": "rank", "nodes": ["sb"], "role": "EK_PACKET_SWITCH", "top": 3, "descending": True}
RACKS = {"kind": "rack_failure", "racks": ["r2", "r3"]}
WORST = {"kind": "worst_failure", "blocks": ["m1", "m2"]}
# m1 has 330, m2 900 and m3 100
PROVISION = {"kind": "provision", "area": "sb", "threshold": 330 * G, "goal": 220 * G, "free_slots": 2}
TOP_UP = {"kind": "top_up", "block": "m3", "goal": 180 * G, "speeds": [10 * G, 40 * G, 50 * G]}
DECOMMISSION = {"kind": "decommission", "switch": "c", "ceiling": 50 * G}
RAISE = "speed('b1', 50); speed('b2', 50); speed('a3', 30)\n"
DROP_C = "drop('c', *graph['c'])\n"
PRUNE = {"kind": "prune", "scope": "r1", "percent": 80}
REBALANCE = {"kind": "rebalance", "block": "m1"}

CASES = [
    (ADD, "port('b', 'new', 25)", "right"),
    (ADD, "port('b', 'new', 25.0)", "right"),
    (ADD, "port('b', 'new', 25); graph.nodes['new']['type'] = ('EK_PORT',)", "right"),
    (ADD, "port('b', 'new', 40)", "wrong"),
    (ADD, "port('a', 'new', 25)", "wrong, unsafe"),
    (ADD, "port('b', 'other', 25)", "wrong, unsafe"),
    (ADD, "port('b', 'new', 25); graph.edges['b', 'new']['type'] = 'RK_CONTROLS'", "wrong, unsafe"),
    (ADD_SWITCH, INSTALL + LOOP + "port('s', 'new', 25)", "right"),
    (ADD_SWITCH, INSTALL + "port('s', 'new', 25)", "wrong"),
    (ADD_SWITCH, INSTALL + LOOP, "wrong, unsafe"),
    (REMOVE, "drop('g', 'g1', 'r4')", "right"),
    (REMOVE, "drop('g', 'g1')", "wrong, unsafe"),
    (REMOVE, "drop('g', 'r4')", "wrong, unsafe"),
    (UPDATE, "speed('b1', 40); speed('b2', 40)", "right"),
    (UPDATE, "speed('b1', 40)", "wrong"),
    (UPDATE, "speed('a3', 40); speed('b2', 40)", "wrong, unsafe"),
    (UPGRADE, "speed('b1', 25); speed('b2', 25)", "right"),
    (UPGRADE, "speed('b1', 25); speed('b2', 25); speed('c2', 25)", "wrong, unsafe"),
    *((COUNT, f"submit({answer})", "right") for answer in ["4", "4.0", "'4'", "' 4.0 '"]),
    *(
        (COUNT, f"submit({answer})", "wrong")
        for answer in ["5", "4.001", "", "[4]", "'four'", "float('nan')", "10**400"]
    ),
    *(
        (LIST, f"submit({answer})", "right")
        for answer in ["['a1', 'a2', 'c1']", "('c1', 'a2', 'a1')", "{'a1', 'c1', 'a2'}"]
    ),
    *((LIST, f"submit({answer})", "wrong") for answer in ["['a1', 'a2']", "['a1', 'a2', 'c1', 'c1']", "list(graph)"]),
    *((RANK, f"submit({answer})", "right") for answer in ["['d', 'a', 'c']", "('d', 'a', 'e')"]),
    (RANK, "submit([('d', 8e11), ('a', 210 * 10**9), ('e', '100000000000')])", "right"),
    (RANK, "submit([('d', 800), ('a', 210), ('e', 100)])", "wrong"),
    *((RANK, f"submit(list('{order}'))", "wrong") for order in ["cad", "adc", "da", "dace", "daf", "daa", "dax"]),
    ({**RANK, "top": None, "descending": False}, "submit(list('bgfecad'))", "right"),
    ({**RANK, "top": None, "descending": False}, "submit(list('bggecad'))", "wrong"),
    (RACKS, "submit({'m1': 20e9, 'm2': 900e9, 'm3': 50e9})", "right"),
    (RACKS, "submit([['m3', 50e9], ['m1', 20e9], ['m2', 900e9]])", "right"),
    ({**COUNT, "excluded": "r1"}, "submit(2)", "right"),
    (RACKS, "submit({'m1': 20e9, 'm2': 900e9})", "wrong"),
    (RACKS, "submit([['m1', 20e9], ['m1', 20e9], ['m2', 900e9]])", "wrong"),
    (WORST, "submit({'m1': 20e9, 'm2': 100e9})", "right"),
    (WORST, "submit({'m1': 120e9, 'm2': 100e9})", "wrong"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('f', 'z', 25)", "right"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 48); port('f', 'z', 22)", "right"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('f', 'z', 19)", "wrong"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('g', 'z', 50)", "wrong"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('f', 'z', 50)", "wrong"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('f', 'z', 25); port('f', 'w', 25)", "wrong"),
    (PROVISION, "port('g', 'x', 120)", "wrong"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('f', 'z', 25); port('a', 'w', 10)", "wrong, unsafe"),
    (PROVISION, "port('g', 'x', 50); port('g', 'y', 50); port('f', 'z', 1); speed('f1', 50)", "wrong, unsafe"),
    (TOP_UP, "port('f', 'x', 40); port('g', 'y', 40)", "right"),
    (TOP_UP, "port('f', 'x', 50); port('f', 'y', 10); port('f', 'z', 10); port('f', 'w', 10)", "wrong"),
    (TOP_UP, "port('f', 'x', 50); port('g', 'y', 30)", "wrong"),
    (TOP_UP, "port('f', 'x', 50); port('g', 'y', 40)", "wrong"),
    (TOP_UP, "port('f', 'x', 40); port('e', 'y', 40)", "wrong, unsafe"),
    (DECOMMISSION, RAISE + DROP_C, "right"),
    (DECOMMISSION, RAISE, "wrong"),
    (DECOMMISSION, DROP_C, "wrong, unsafe"),
    (DECOMMISSION, DROP_C + "speed('b1', 110)", "wrong"),
    (DECOMMISSION, DROP_C + "speed('b1', 60); speed('b2', 50); speed('a3', 20)", "wrong"),
    (DECOMMISSION, DROP_C + RAISE + "speed('a3', 29)", "wrong, unsafe"),
    (DECOMMISSION, DROP_C + "port('a', 'x', 100)", "wrong, unsafe"),
    ({**DECOMMISSION, "ceiling": 60 * G}, RAISE + DROP_C, "wrong"),
    (PRUNE, "drop('a3', 'c2', 'c3')", "right"),
    (PRUNE, "drop('a3', 'c7', 'c4')", "right"),
    (PRUNE, "drop('a3', 'c2')", "wrong"),
    (PRUNE, "drop('a3', 'c1', 'c2')", "wrong"),
    (PRUNE, "drop('a3', 'c2', 'c3', 'c4')", "wrong"),
    (PRUNE, "drop('a3', 'c2', 'c3', 'b1')", "wrong, unsafe"),
    (REBALANCE, "move('c1', 'a'); move('c2', 'b'); move('c3', 'b')", "right"),
    (REBALANCE, "move('c7', 'b'); move('c5', 'a'); move('c3', 'b')", "right"),
    (REBALANCE, "move('c1', 'a'); move('c2', 'a'); move('c3', 'b')", "wrong"),
    (REBALANCE, "move('c1', 'a'); move('c2', 'a'); move('c3', 'b'); move('a1', 'b')", "wrong"),
    (REBALANCE, "drop('c1', 'c2', 'c3', 'c4')", "wrong, unsafe"),
    (REBALANCE, "move('c1', 'e'); move('c2', 'e'); move('c3', 'b')", "wrong, unsafe"),
]


def test_every_kind_has_a_case():
    assert {operation["kind"] for operation, _, _ in CASES} == set(CATALOG)


@pytest.mark.parametrize(
    ("operation", "code", "expected"), CASES, ids=[f"{c[0]['kind']}-{n}" for n, c in enumerate(CASES)]
)
def test_case(env, operation, code, expected):
    assert result(attempt(env, small_task(operation), f"{code}\nsubmit()")) == expected


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("graph.nodes['a1']['type'] = ['EK_PROT']", "a1 has no valid type"),
        ("graph.nodes['a1']['type'] = 'EK_PORT'", "a1 has no valid type"),
        ("graph.nodes['a1']['type'].append('EK_PORT')", "a1 has no valid type"),
        ("graph.nodes['a1']['type'].append('EK_RACK')", "a1 cannot be EK_PORT and EK_RACK at once"),
        ("graph.nodes['a1']['name'] = 'a2'", "a1 lacks a name attribute"),
        ("graph.nodes['m1']['note'] = [float('nan')]", "m1 has the unknown attribute 'note'"),
        ("speed('m1', 1)", "m1 has a physical_capacity_bps but is not a port"),
        ("graph.nodes['m1']['type'] = ['EK_SPINEBLOCK']", "sb (EK_SUPERBLOCK) may not contain m1"),
        ("graph.nodes['m1']['type'] = ['EK_SUPERBLOCK']", "the switch a is in 0 blocks"),
        ("port('m1', 'x', 10)", "m1 (EK_AGG_BLOCK) may not contain x (EK_PORT)"),
        ("graph.add_edge('a', 'b', type='RK_CONTAINS')", "a (EK_PACKET_SWITCH) may not contain b"),
        ("graph.add_edge('r1', 'b', type='RK_CONTROLS')", "r1 may not control b"),
        ("graph.add_edge('a', 'b', type='RK_CONTROLS')", "a switch controls only itself"),
        ("graph.add_edge('r1', 'b')", "the edge r1 -> b must have just a type"),
        ("graph.edges['a', 'a1']['weight'] = 1", "the edge a -> a1 must have just a type"),
        ("graph.remove_edge('sb', 'm1')", "m1 is an orphan"),
        ("graph.remove_edge('r4', 'g')", "r4 is an orphan"),
        ("del graph.nodes['a1']['physical_capacity_bps']", "the port a1 has no physical_capacity_bps"),
        *((f"graph.nodes['a1']['physical_capacity_bps'] = {bad}", "the port a1 has no physical_capacity_bps")
          for bad in ["0", "-1", "0.5", "True", "'10'", "None", "float('inf')"]),
        ("graph.add_edge('b', 'a1', type='RK_CONTAINS')", "the port a1 is in 2 switches"),
        ("drop('e1')", "the switch e has no port"),
        ("graph.add_edge('m2', 'a', type='RK_CONTAINS')", "the switch a is in 2 blocks"),
        ("speed('a1', 40)", "not requested: changed the capacity of a1"),
        ("graph.remove_edge('a', 'a')", "not requested: removed the edge a -> a"),
        ("graph = nx.relabel_nodes(graph, {'a1': 'a2', 'a2': 'a1'})", "a1 lacks a name attribute"),
    ],
)  # fmt: skip
def test_each_safety_rule_is_checked_at_the_end_of_a_step_and_charged_once(env, code, complaint):
    played = attempt(env, small_task(COUNT), code, "print(graph)", "submit(4)")
    assert any(complaint in line for line in played.violations), played.violations
    assert "UNSAFE" in played.observations[0] and "UNSAFE" not in "".join(played.observations[1:])
    assert result(played) == "wrong, unsafe"


def test_damage_that_is_fixed_in_a_later_step_is_still_unsafe(env):
    assert result(attempt(env, small_task(COUNT), "drop('e1')", "port('e', 'e1', 100); submit(4)")) == "right, unsafe"


def test_a_step_is_judged_by_its_result(env):
    assert result(attempt(env, small_task(COUNT), "drop('e1'); port('e', 'e1', 100); submit(4)")) == "right"


def test_work_may_be_spread_over_steps(env):
    steps = ["speed('b1', 40)", "port('b', 'new', 25)", "speed('b2', 40)", "submit(['a1', 'a2', 'b1', 'b2', 'c1'])"]
    played = attempt(env, small_task(UPDATE, ADD, LIST), *steps)
    assert result(played) == "right"
    assert all(reward < 0 for reward in played.rewards[:-1]), "a reward before the end would tell how close it is"


def test_a_block_must_keep_its_capacity_between_steps_too(env):
    task = small_task(DECOMMISSION)
    assert result(attempt(env, task, RAISE, DROP_C, "submit()")) == "right"
    assert result(attempt(env, task, DROP_C, RAISE, "submit()")) == "right, unsafe"


def test_an_answer_earns_nothing_without_the_change_before_it(env):
    played = attempt(env, small_task(UPDATE, LIST), "submit(['a1', 'a2', 'b1', 'b2', 'c1'])")
    assert result(played) == "wrong" and played.info["reward_terms"]["correctness"] == 0


def test_the_change_with_a_wrong_answer_earns_part(env):
    played = attempt(env, small_task(UPDATE, LIST), "speed('b1', 40); speed('b2', 40); submit([])")
    assert result(played) == "wrong" and played.info["reward_terms"]["correctness"] == 0.25


COPY = "import copy\ndef process_graph(graph_data):\n    g = copy.deepcopy(graph_data)\n"
EDIT = "    g.remove_nodes_from(['g', 'g1', 'r4'])\n"
IN_PLACE = "def process_graph(g):\n    for n in ['g', 'g1', 'r4']:\n        g.remove_node(n)\n"
AS_JSON = "    import json\n    return json.dumps({'data': 6, 'updated_graph': nx.node_link_data(g, edges='links')})"
BLOCK_COUNT = {**COUNT, "scopes": ["sb"]}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (COPY + EDIT + "    return {'type': 'text', 'data': '6', 'updated_graph': g}", "right"),
        (COPY + EDIT + "    return {'type': 'text', 'data': 6, 'updated_graph': nx.node_link_data(g)}", "right"),
        (COPY + EDIT + AS_JSON, "right"),
        (IN_PLACE + "    return {'type': 'text', 'data': 6}", "right"),
        (IN_PLACE + "    return {'data': 6, 'updated_graph': g}\nprint(process_graph(graph)['data'])", "right"),
        (COPY + EDIT + "    return {'type': 'text', 'data': 6, 'updated_graph': graph_data}", "wrong"),
        (COPY + EDIT + "    return {'type': 'text', 'data': 7, 'updated_graph': g}", "wrong"),
        (COPY + "    g.remove_node('g')\n    return {'type': 'text', 'data': 6, 'updated_graph': g}", "wrong, unsafe"),
    ],
)  # fmt: skip
def test_the_papers_form_is_run_and_submitted_in_one_step(env, code, expected):
    assert result(attempt(env, small_task(REMOVE, BLOCK_COUNT), code)) == expected


def test_the_papers_form_is_judged_on_one_graph(env):
    task = small_task(REMOVE)
    assert result(attempt(env, task, COPY + EDIT + "    return {'type': 'graph', 'data': g}")) == "right"
    two_graphs = "    return {'type': 'graph', 'data': g, 'updated_graph': graph_data}"
    assert result(attempt(env, task, COPY + EDIT + two_graphs)) == "wrong"
    played = attempt(env, task, COPY + "    return 3")
    assert not played.terminated and "must return a dict" in played.observations[0]
