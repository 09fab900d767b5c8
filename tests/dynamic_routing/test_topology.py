"""Users' graphs, as files and as objects."""

import contextlib

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.topologies.links import read_links
from netarena_gym.serving.admission import refused_options
from tests.dynamic_routing.support import FABRIC, OSPF, SYSTEMS, check_solution

LINKS = ((0, 1), (0, 3), (1, 2), (2, 3))
# What archives of real networks and graph editors write: a header, accents, twin labels, parallel edges and loops.
GML = """Creator "an editor"
# One "quote in a comment
graph [
  directed 1
  Note "a graph [ drawn
over two lines # by hand"
  node [ id 7 label "Zürich" Longitude 8.5 ]
  node [ id 3 label "None" graphics [ x -1.5 fill "#FFCC00" ] ]
  node [ id 9 label "None" ]
  node [ id 1 ]
  edge [ source 7 target 3 LinkLabel "10 Gb/s" key 0 ]
  edge [ source 7 target 3 key 0 ]
  edge [ source 3 target 7 ]
  edge [ source 9 target 3 ]
  edge [ source 9 target 9 ]
  edge [ source 9 target 1 ]
  edge [ source 1 target 7 ]
]
"""
GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://example.org/editor">
  <key id="d0" for="node" attr.name="Latitude" attr.type="double"/>
  <graph edgedefault="directed">
    <node id="Zürich"><data key="d0">47,4</data></node>
    <node id="group"><graph><node id="b"><data key="d1"><y:Shape/></data></node><node id="c"/></graph></node>
    <node id="d"/>
    <edge source="Zürich" target="b"/><edge source="b" target="Zürich"/><edge source="c" target="b"/>
    <edge source="c" target="c"/><edge source="c" target="d"/><edge source="d" target="Zürich"/>
  </graph>
</graphml>
"""


@pytest.mark.parametrize("text", [GML, GRAPHML], ids=["gml", "graphml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, text, encoding, newline):
    path = tmp_path / "my network.txt"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert read_links(path) == read_links(str(path)) == LINKS


@settings(max_examples=25)
@given(st.integers(3, 30), st.integers(0, 999))
def test_what_networkx_writes_reads_as_the_graph(tmp_path_factory, routers, seed):
    graph = nx.relabel_nodes(nx.random_labeled_tree(routers, seed=seed), lambda number: f"site «{number}»")
    path = tmp_path_factory.mktemp("graphs") / "graph"
    for write in (nx.write_gml, nx.write_graphml):
        write(nx.MultiGraph(graph), path)
        assert read_links(path) == read_links(graph)
    assert nx.is_isomorphic(nx.Graph(read_links(graph)), graph)


@given(st.sampled_from([GML, GRAPHML]), st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, text, data):
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 12))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(
        text[:start] + data.draw(st.sampled_from(["", '"', "[", "]", " 1 ", "<", "\0", "id "])) + text[end:]
    )
    with contextlib.suppress(ValueError):
        assert nx.is_connected(nx.Graph(read_links(path)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: No such file"),
        ("", "not valid GraphML or GML"),
        ("a,b\nb,c\n", "not valid GraphML or GML"),
        (GRAPHML[:-20], "not valid GraphML or GML: .*line 9"),
        (GRAPHML.replace('target="d"', 'target="e"'), "an edge ends at 'e'"),
        (GRAPHML.replace('id="d"', 'id="c"'), "an id of its own"),
        (GML.replace("node [ id 1 ]", "node [ id 1 ] node [ id 44 ]"), "not connected: remove or connect 44"),
        (nx.path_graph(2), "2 routers"),
        (nx.path_graph(31), "31 routers"),
        (nx.complete_graph(17), "136 links"),
        (nx.empty_graph(4), "no edge"),
        (4, "give the path"),
    ],
    ids=range(12),
)
def test_bad_topologies_are_named(env, tmp_path, content, message):
    path = tmp_path / "network"
    if isinstance(content, str):
        path.write_text(content)
    with pytest.raises(ValueError, match=f"topology=.*{message}"):
        env.generate(0, {"topology": path if isinstance(content, str | None) else content})


def test_a_size_cannot_be_given_too_and_a_server_reads_no_file(env):
    with pytest.raises(ValueError, match="topology cannot be given with routers"):
        env.generate(0, {"topology": nx.path_graph(4), "routers": 4})
    assert refused_options(env.options_type) == ["topology"]


def test_a_task_has_the_users_links_and_outlives_the_file(env, tmp_path):
    path = tmp_path / "network.gml"
    path.write_text(GML)
    tasks = [env.generate(seed, {"topology": path, "level": 1}) for seed in range(12)]
    assert {task.shape for task in tasks} == {OSPF, FABRIC, SYSTEMS}
    for task in tasks:
        ends = {(int(end.router[1:]), int(end.peer[1:])) for end in Wiring(task.segments).all_ends()}
        assert {end for end in ends if end[0] < end[1]} == set(LINKS)
    stored = check_solution(env, 0, topology=path, level=1).model_dump_json()
    path.unlink()
    assert "rich" not in stored and env.reset(options={"task": stored})[1]["task_id"] == tasks[0].id


@pytest.mark.soak
@pytest.mark.parametrize("graph", [nx.star_graph(29), nx.path_graph(30), nx.complete_graph(10), nx.petersen_graph()])
@pytest.mark.parametrize("shape", [OSPF, FABRIC, SYSTEMS])
def test_awkward_graphs(env, graph, shape):
    options = {"topology": graph, "level": 1}
    check_solution(env, next(seed for seed in range(99) if env.generate(seed, options).shape == shape), **options)
