"""A reader of the nodes and links in containerlab's topology files. Nothing else in them is used, or run."""

import re
from typing import Any

import yaml

from netarena_gym.core.files import syntax_hint
from netarena_gym.core.text import quoted
from netarena_gym.core.yaml_limits import check_yaml
from netarena_gym.envs.linux.topologies.drawing import Drawing

_MAX_VALUES = 20_000  # Fewer than in the other formats, since YAML is far slower to load.
_BRIDGE_KINDS = ("bridge", "ovs-bridge")
_BEYOND_THE_LAB = ("host", "macvlan", "mgmt-net")
"""What a link in the brief format may name in place of a node."""
_NOUNS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a name"}
_TEMPLATE = re.compile(r"\{\{|\$\{")
_RENDER_IT = "this looks like a template: render it first"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's safe loader, changed to keep names such as `010` and `no` as they are written."""


for _tag in ("bool", "float", "int", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def read_containerlab(text: str) -> Drawing:
    """Return what a containerlab file lists, or raise `ValueError`."""
    topology, drawing = _field(_load(text), "topology", dict, "the file"), Drawing()
    nodes, groups, defaults = (_field(topology, name, dict, "topology") for name in ("nodes", "groups", "defaults"))
    outside = set(_BEYOND_THE_LAB) - nodes.keys()
    for name, node in nodes.items():
        place = f"the node {quoted(name)}"
        group = groups.get(_field(node, "group", str, place) or _field(defaults, "group", str, "defaults"))
        kind = next(filter(None, (_field(each, "kind", str, place) for each in (node, group, defaults))), "")
        if kind == "host":
            outside.add(name)
        else:
            drawing.add_node(name)
            drawing.switches.update([name] if kind in _BRIDGE_KINDS else [])
    for number, link in enumerate(_field(topology, "links", list, "topology"), start=1):
        if outside.isdisjoint(ends := _ends(link, f"link {number}")):
            drawing.add_edge(*ends)
    return drawing


def _load(text: str) -> Any:
    """Parse the file's one YAML document."""
    try:
        check_yaml(text, _MAX_VALUES)
        return next(filter(None, yaml.load_all(text, _Loader)), None)
    except yaml.YAMLError as error:
        if not (mark := getattr(error, "problem_mark", None)):
            raise ValueError(f"the file is not valid YAML: {' '.join(str(error).split())[:200]}") from None
        nearby = text.split("\n")[max(0, mark.line - 1) : mark.line + 1]
        hint = syntax_hint(nearby) or (f" ({_RENDER_IT})" if any(map(_TEMPLATE.search, nearby)) else "")
        problem = str(getattr(error, "problem", ""))[:200]
        raise ValueError(f"the file is not valid YAML: line {mark.line + 1}: {problem}{hint}") from None


def _ends(link: Any, place: str) -> list[str]:
    """Return the nodes of a link in the brief or the extended format. One of a type such as `vxlan` has only one."""
    single = _field(link, "endpoint", dict, place)
    endpoints = [single] if single else _field(link, "endpoints", list, place)
    if not single and len(endpoints) != 2:
        raise ValueError(f'{place} needs two endpoints, as in endpoints: ["r1:eth1", "r2:eth1"]')
    if any(isinstance(end, str) and _TEMPLATE.match(end) for end in endpoints):
        raise ValueError(f"{place} has a variable for a node, so {_RENDER_IT}")
    return [end.partition(":")[0] if isinstance(end, str) else _field(end, "node", str, place) for end in endpoints]


def _field(mapping: Any, name: str, kind: type, place: str) -> Any:
    """Return a field of a mapping, or an empty value of its type if either is absent. `place` is for messages."""
    if not isinstance(mapping, dict | None):
        raise ValueError(f"{place} must be a mapping with {name!r}, not {quoted(mapping)}")
    value = (mapping or {}).get(name)
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"in {place}, {name!r} must be {_NOUNS[kind]}, not {quoted(value)}")
    return value or kind()
