"""What the repair of a fault writes: a JSON patch, and the values in it that an agent must have seen.

`visibility.py` judges tasks by these values, so a change to them would change which task a seed gives.
"""

from collections.abc import Iterator
from typing import Any

from netarena_gym.envs.k8s.model.application import Writable
from netarena_gym.envs.k8s.model.ports import PROTOCOLS
from netarena_gym.envs.k8s.task import ObjectEdit

PatchOperation = dict[str, Any]

_KEYWORDS = (*PROTOCOLS, "Ingress", "Egress", "In", "NotIn", "Exists", "DoesNotExist")


def patch_between(old: Any, new: Any, path: str) -> list[PatchOperation]:
    """Return the JSON patch (RFC 6902) that turns one value at `path` into another."""
    return list(_operations(old, new, path))


def json_patch(old: Writable, new: Writable) -> list[PatchOperation]:
    """Return the JSON patch that turns one object's spec into another's."""
    return patch_between(old.spec(), new.spec(), "/spec")


def needed_values(fault: ObjectEdit) -> set[str]:
    """Return the labels, ports and addresses that the repair of a fault writes."""
    if not fault.right:
        return set()
    if not fault.wrong:
        return set(values_in(fault.right.spec()))
    operations = json_patch(fault.wrong, fault.right)
    paths = (each["path"].rpartition("/") for each in operations)
    keys = {key.replace("~1", "/") for parent, _, key in paths if parent.endswith(("/matchLabels", "/selector"))}
    return keys.union(*(values_in(each.get("value")) for each in operations))


def values_in(data: Any, field: str = "") -> Iterator[str]:
    """Yield the labels, ports and addresses in a spec, or in the value of its `field`, without Kubernetes' keywords."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from [key, value] if field in ("matchLabels", "selector") else values_in(value, key)
    elif isinstance(data, list):
        for item in data:
            yield from values_in(item, field)
    elif data is not None and data not in _KEYWORDS:
        yield str(data)


def _operations(old: Any, new: Any, path: str) -> Iterator[PatchOperation]:
    """Yield the JSON patch operations that turn `old` into `new`, where both stand at `path`."""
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


def _list_operations(old: list[Any], new: list[Any], path: str) -> Iterator[PatchOperation]:
    """Yield the operations for two lists, leaving alone the items at their ends that are equal."""
    while old and new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    for index, (before, after) in enumerate(zip(old, new, strict=False)):
        yield from _operations(before, after, f"{path}/{index}")
    for _ in old[len(new) :]:
        yield {"op": "remove", "path": f"{path}/{len(new)}"}
    for item in new[len(old) :]:  # At the end, since where it once stood cannot be known and does not matter.
        yield {"op": "add", "path": f"{path}/-", "value": item}
