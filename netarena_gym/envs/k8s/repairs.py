"""The smallest kubectl command that undoes a fault."""

import json
import shlex
from collections.abc import Container, Iterator
from typing import Any

import yaml

from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.policy import Policy
from netarena_gym.envs.k8s.task import Fault

Operation = dict[str, Any]


def noun(target: Policy | Service) -> str:
    return "networkpolicy" if isinstance(target, Policy) else "service"


def scope(namespace: str, home: str) -> str:
    return "" if namespace == home else f" -n {namespace}"


def repair(fault: Fault, home: str, taken: Container[str], subject: str) -> str:
    """A deleted policy's name was never seen, so it comes back under one made from its `subject`, and not `taken`."""
    target = fault.target
    where = f"{noun(target)} {target.name}{scope(target.namespace, home)}"
    if not fault.right:
        return f"kubectl delete {where}"
    if fault.wrong:
        patch = json.dumps(list(_operations(fault.wrong.spec(), fault.right.spec(), "/spec")), separators=(",", ":"))
        return f"kubectl patch {where} --type=json -p {shlex.quote(patch)}"
    name = f"{subject}-access" if getattr(target, "ingress", ()) or getattr(target, "egress", ()) else "default-deny"
    while f"{target.namespace}/{name}" in taken:
        name += "-2"
    return f"kubectl apply -f - <<'EOF'\n{yaml.safe_dump(target.but(name=name).manifest(), sort_keys=False)}EOF"


def needed_values(fault: Fault) -> set[str]:
    """The labels, ports and addresses that its repair writes."""
    if not fault.right:
        return set()
    if not fault.wrong:
        return set(values_in(fault.right.spec()))
    operations = _operations(fault.wrong.spec(), fault.right.spec(), "")
    labels = (each["path"].rpartition("/") for each in _operations(fault.wrong.spec(), fault.right.spec(), ""))
    keys = {key.replace("~1", "/") for parent, _, key in labels if parent.endswith(("/matchLabels", "/selector"))}
    return keys.union(*(values_in(each.get("value")) for each in operations))


def values_in(data: Any, field: str = "") -> Iterator[str]:
    """All in a spec that is not Kubernetes' own vocabulary."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from [key, value] if field in ("matchLabels", "selector") else values_in(value, key)
    elif isinstance(data, list):
        for item in data:
            yield from values_in(item, field)
    elif data is not None and data not in (
        "TCP",
        "UDP",
        "SCTP",
        "Ingress",
        "Egress",
        "In",
        "NotIn",
        "Exists",
        "DoesNotExist",
    ):
        yield str(data)


def _operations(old: Any, new: Any, path: str) -> Iterator[Operation]:
    """A JSON patch."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and (old.keys() & new.keys()):
        for key in {**old, **new}:
            below = f"{path}/{key.replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": below}
            elif key not in old:
                yield {"op": "add", "path": below, "value": new[key]}
            else:
                yield from _operations(old[key], new[key], below)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_operations(old, new, path)
    else:
        yield {"op": "replace", "path": path, "value": new}


def _list_operations(old: list[Any], new: list[Any], path: str) -> Iterator[Operation]:
    while old and new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    for index, (before, after) in enumerate(zip(old, new, strict=False)):
        yield from _operations(before, after, f"{path}/{index}")
    for _ in old[len(new) :]:
        yield {"op": "remove", "path": f"{path}/{len(new)}"}
    for item in new[len(old) :]:  # At the end, since where it once stood cannot be known and does not matter.
        yield {"op": "add", "path": f"{path}/-", "value": item}
