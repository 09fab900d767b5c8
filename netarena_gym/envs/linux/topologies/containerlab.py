"""A reader of the nodes and links in containerlab's topology files. Nothing else in them is used, or run."""

import re
from typing import Any

import yaml

from netarena_gym.core.files import syntax_hint
from netarena_gym.core.inputs import TOO_DEEP, RefusedInputError
from netarena_gym.core.text import quoted
from netarena_gym.core.yaml_limits import check_yaml
from netarena_gym.envs.linux.topologies.drawing import MAX_LISTED_VALUES, Drawing

_MAX_KEYS_AND_VALUES = 40_000  # Fewer than in the other formats, since YAML is far slower to load.
_BRIDGE_KINDS = ("bridge", "ovs-bridge")
_BEYOND_THE_LAB = ("host", "macvlan", "mgmt-net")
"""What a link in the brief format may name in place of a node."""
_NOUNS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a name"}
_TEMPLATE = re.compile(r"\{\{|\$\{")
_RENDER_IT = "this looks like a template: render it first"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's safe loader, changed to keep names such as `010` and `no` as they are written, and to check keys."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.MappingNode] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merge in a mapping's `<<` keys. Its own keys are checked first, since they may repeat the merged ones."""
        if node not in self._checked:
            self._checked.add(node)
            _check_keys(node)
        super().flatten_mapping(node)


def _check_keys(mapping: yaml.MappingNode) -> None:
    """Refuse a key that is repeated, or indented with no-break spaces. Either would lose a node or a link unnoticed."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
            continue
        if key.value in seen or key.value.startswith("\xa0"):
            problem = "is given twice" if key.value in seen else "is not indented with spaces"
            raise yaml.MarkedYAMLError(problem=f"the key {quoted(key.value)} {problem}", problem_mark=key.start_mark)
        seen.add(key.value)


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
    if "links" not in topology:
        raise ValueError("'topology' has no 'links': write them beside its 'nodes', with the same indentation")
    for number, link in enumerate(_field(topology, "links", list, "topology"), start=1):
        if outside.isdisjoint(ends := _ends(link, f"link {number}")):
            drawing.add_edge(*ends)
    return drawing


def _load(text: str) -> Any:
    """Parse the file's one YAML document."""
    try:
        check_yaml(text, MAX_LISTED_VALUES, _MAX_KEYS_AND_VALUES)
        return next(filter(None, yaml.load_all(text, _Loader)), None)
    except RecursionError:  # PyYAML follows a chain of merges by recursion.
        raise RefusedInputError(TOO_DEEP) from None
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
    if any(isinstance(end, str) and _TEMPLATE.match(end) for end in endpoints):
        raise ValueError(f"{place} has a variable for a node, so {_RENDER_IT}")
    ends = [end.partition(":")[0] if isinstance(end, str) else _field(end, "node", str, place) for end in endpoints]
    if not all(ends) or (not single and len(ends) != 2):
        raise ValueError(f'{place} needs two endpoints, as in endpoints: ["r1:eth1", "r2:eth1"]')
    return ends


def _field(mapping: Any, name: str, kind: type, place: str) -> Any:
    """Return a field of a mapping, or an empty value of its type if either is absent. `place` is for messages."""
    if not isinstance(mapping, dict | None):
        raise ValueError(f"{place} must be a mapping with {name!r}, not {quoted(mapping)}")
    value = (mapping or {}).get(name)
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"in {place}, {name!r} must be {_NOUNS[kind]}, not {quoted(value)}")
    return value or kind()
