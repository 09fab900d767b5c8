"""Users' graphs, as files and as objects."""

import contextlib
import json
import re

import networkx as nx
import pytest
import yaml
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
EMPTY_GROUP = '<node id="empty"><graph/></node>'
# Both formats of a link, kinds that are inherited, bridges in a row, and links that leave the lab.
CONTAINERLAB = """name: Zürich
topology:
  defaults: {kind: nokia_srlinux}
  groups:
    switches: {kind: ovs-bridge}
  nodes:
    no: &frr
      kind: linux
      image: ${IMAGE:=frr}
    leaf:
    br: {kind: bridge}
    010: {<<: *frr}
    ovs: {group: switches}
    laptop: {kind: host}
    spine: {}
  links:
    - endpoints: [no:eth1, leaf:e1-1]
    - type: veth
      endpoints:
        - {node: leaf, interface: e1-2}
        - {node: 010, interface: eth1}
    - endpoints: ["010:eth2", "br:p1"]
    - endpoints: ["br:p2", "ovs:p3"]
    - endpoints: ["ovs:p4", "spine:ethernet-1/1"]
    - endpoints: ["spine:e1-2", "no:eth2"]
    - endpoints: ["spine:e1-3", "no:eth3"]
    - endpoints: ["leaf:e1-3", "host:leaf-e1-3"]
    - endpoints: ["leaf:e1-4", "macvlan:enp0s3"]
    - endpoints: ["spine:e1-4", "mgmt-net:spine-e1-4"]
    - endpoints: ["spine:e1-5", "laptop:spine-e1-5"]
    - {type: vxlan, endpoint: {node: spine, interface: e1-6}, remote: 192.0.2.1, vni: 7}
"""


@pytest.mark.parametrize("text", [GML, GRAPHML, CONTAINERLAB], ids=["gml", "graphml", "containerlab"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, text, encoding, newline):
    path = tmp_path / "my network.txt"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert read_links(path) == read_links(str(path)) == LINKS


def read(tmp_path, text):
    (tmp_path / "network").write_text(text)
    return read_links(tmp_path / "network")


@pytest.mark.parametrize(
    "text",
    [
        GML.replace("Longitude 8.5", "Longitude NaN Latitude -Inf speed 1e9 geo.valid true"),
        GML.replace("node [ id 1 ]", 'node [ id 1 gid 8 ] node [ id 8 label "Site" ] node [ id 5 isGroup 1 ]'),
        GML.replace("node [ id 1 ]", "node [ id 1 isGroup 1 hyperedge 1 ]"),
        GML.replace("Note", "topology: 1 Note"),
        GRAPHML.replace('id="d"', 'id="&last;"').replace("?>", '?><!DOCTYPE graphml [<!ENTITY last "d">]>'),
        GRAPHML.replace(
            '<edge source="c" target="d"/>', '<hyperedge><endpoint node="c"/><endpoint node="d"/></hyperedge>'
        ),
        json.dumps(yaml.safe_load(CONTAINERLAB.replace("010", "r").replace("no:", "n:"))),
        GML.replace("graph [\n", 'Comment "topology: a ring" graph [\n'),
        GML.replace("id 7", "id 0.7e1").replace("id 3", "id .3E+1"),
        GRAPHML.replace('id="group"', 'id="b"').replace('<node id="d"/>', '<node id="d"/>' + EMPTY_GROUP * 2),
        CONTAINERLAB.replace("{<<: *frr}", "&new {<<: *frr, image: other}").replace("spine: {}", "spine: {<<: *new}")
        + "x-last: {<<: *new}\n",
    ],
    ids=[
        *("odd values", "groups", "a group with edges", "like yaml", "an entity", "a hyperedge", "json"),
        *("a header like yaml", "real numbers as ids", "groups with used ids", "merged keys that are replaced"),
    ],
)
def test_other_forms_of_the_ring_read_without_a_warning(tmp_path, caplog, text):
    assert read(tmp_path, text) == LINKS and not caplog.messages


def test_embedded_configurations_may_be_long(tmp_path):
    configuration = "    leaf:\n      startup-config: |\n" + "        set / interface {{ .Name }}, [up]\n" * 25_000
    assert read(tmp_path, CONTAINERLAB.replace("    leaf:\n", configuration)) == LINKS


@pytest.mark.parametrize(("routers", "expected"), [(3, nx.complete_graph(3)), (9, nx.star_graph(8))])
def test_routers_on_a_bridge_are_neighbours(tmp_path, routers, expected):
    nodes = {"br": {"kind": "bridge"}, **dict.fromkeys(f"r{number}" for number in range(routers))}
    links = [{"endpoints": [f"r{number}:eth1", f"br:p{number}"]} for number in range(routers)]
    assert read(tmp_path, yaml.safe_dump({"topology": {"nodes": nodes, "links": links}})) == tuple(expected.edges)


@pytest.mark.parametrize(
    "text",
    [
        GML.replace(
            "node [ id 9", 'node [ id 4 label "Caf&#233;" ] node [ id 5 ] edge [ source 4 target 5 ] node [ id 9'
        ),
        GRAPHML.replace('attr.name="Latitude"', 'attr.name="label"').replace(
            '<node id="d"/>', '<node id="n4"><data key="d0">Café</data></node><node id="5"/><node id="d"/>'
        ),
        GRAPHML.replace(
            '<node id="d"/>',
            '<node id="n4"><data><y:ShapeNode><y:NodeLabel>Café</y:NodeLabel></y:ShapeNode></data></node>'
            '<node id="5"/><node id="d"/>',
        ),
        CONTAINERLAB.replace("    leaf:", "    Café:\n    5:\n    leaf:"),
    ],
    ids=["gml", "graphml", "yed", "containerlab"],
)
def test_the_largest_part_is_used_and_the_rest_is_named_once(tmp_path, caplog, text):
    assert read(tmp_path, text) == read(tmp_path, text) == LINKS
    (warning,) = caplog.messages
    assert re.search("largest part of 4 routers is used, without 'Café', '?5'?$", warning)


@settings(max_examples=25)
@given(st.integers(3, 100), st.integers(0, 999))
def test_what_networkx_writes_reads_as_the_graph(tmp_path_factory, routers, seed):
    graph = nx.relabel_nodes(nx.random_labeled_tree(routers, seed=seed), lambda number: f"site «{number}»")
    path = tmp_path_factory.mktemp("graphs") / "graph"
    for write in (nx.write_gml, nx.write_graphml):
        write(nx.MultiGraph(graph), path)
        assert read_links(path) == read_links(graph)
    assert nx.is_isomorphic(nx.Graph(read_links(graph)), graph)


@given(st.sampled_from([GML, GRAPHML, CONTAINERLAB]), st.data())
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
        ("", "not valid GraphML, GML or containerlab YAML"),
        ("a,b\nb,c\n", "not valid GraphML, GML or containerlab YAML"),
        (GRAPHML[:-20], "not valid GraphML: .*line 9"),
        (GRAPHML.replace('target="d"', 'target="e"'), "an edge ends at 'e'"),
        (GRAPHML.replace('id="d"', 'id="c"'), "an id of its own"),
        (GML.replace("node [ id 1 ]", "node [ ]"), "an id of its own, and one has none"),
        (GML.replace("target 1", ""), "an edge lacks an end"),
        (GML.replace("id 9", "id 9 9"), "line 9 has '9' where a key is needed"),
        (GML[:-3], "it ends inside 'graph'"),
        ("<svg><g/></svg>", "this XML is not GraphML: it starts with the element 'svg'"),
        ("<graphml><graph/><graph/></graphml>", "must hold one graph, and this has 2"),
        ('<!DOCTYPE g [<!ENTITY e SYSTEM "other.xml">]><graphml>&e;</graphml>', "the XML entity 'e' is not plain text"),
        (CONTAINERLAB.replace("leaf:e1-1", "laef:e1-1"), "an edge ends at 'laef'"),
        (CONTAINERLAB.replace(", leaf:e1-1", ""), "link 1 needs two endpoints"),
        ("topology:\n  nodes: [a, b]\n", "'nodes' must be a mapping"),
        (
            "topology:\n  nodes:\n{{- range $i := seq 1 3 }}\n    r{{ $i }}:\n",
            "not valid YAML: line 4.*looks like a template",
        ),
        (CONTAINERLAB.replace("    leaf:", "\tleaf:"), "not valid YAML: line 10: .*indent with spaces"),
        (
            CONTAINERLAB.replace('- endpoints: ["010', '  endpoints: ["010'),
            "line 22: the key 'endpoints' is given twice",
        ),
        (
            CONTAINERLAB.replace("    - type: veth", "  links:\n    - type: veth"),
            "line 18: the key 'links' is given tw",
        ),
        (CONTAINERLAB.replace("    br:", "    leaf:\n    br:"), "line 11: the key 'leaf' is given twice"),
        (CONTAINERLAB + "\xa0\xa0\xa0\xa0- endpoints: [no:eth4, 010:eth4]", "line 32: .*a no-break space"),
        (CONTAINERLAB.replace("  links:", "links:"), "'topology' has no 'links'"),
        (CONTAINERLAB.replace("no:eth1", "no: eth1"), "link 1 needs two endpoints"),
        (
            "x: [[&m0 {}" + "".join(f", &m{n + 1} {{<<: *m{n}}}" for n in range(900)) + "]]\ntopology: {<<: *m900}",
            "nested too deeply",
        ),
        (GML.replace("target 1 ]\n  edge [", "target 1\n"), "line 17 gives one edge a second source"),
        (GML.replace("]\n  node [ id 1", "id 1"), "line 9 gives one node a second id"),
        ("topology:\n" + ("- " * 100 + "a\n") * 500, "more than 40,000 keys and values"),
        (nx.path_graph(2), "2 routers"),
        (nx.path_graph(101), "101 routers"),
        (nx.complete_graph(29), "406 links"),
        (nx.empty_graph(4), "no edge"),
        (4, "give the path"),
    ],
    ids=lambda value: str(value)[-20:],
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
