"""The data of a capacity planning task."""

import hashlib
import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny

from netarena_gym.core.options import unknown_name
from netarena_gym.core.task import Task
from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.operations import CATALOG, Operation
from netarena_gym.envs.capacity.schema import KINDS
from netarena_gym.envs.capacity.topology import Generated, Packed


def _of_its_kind(value: object) -> object:
    """Read a stored operation as the class that its `kind` names."""
    if not isinstance(value, dict):
        return value
    if not isinstance(kind := value.get("kind"), str) or kind not in CATALOG:
        raise unknown_name("kind", kind, CATALOG)
    return CATALOG[kind].model_validate(value)


class CapacityTask(Task):
    """A capacity planning task: a fabric, and the operations that its request asks for, in order."""

    topology: Generated | Packed
    operations: tuple[Annotated[SerializeAsAny[Operation], BeforeValidator(_of_its_kind)], ...] = Field(min_length=1)

    @property
    def id(self) -> str:
        """A digest of the task. A packed model counts by its own digest, and not by its compressed data."""
        return hashlib.sha256(self.model_dump_json(exclude={"topology": {"data"}}).encode()).hexdigest()[:16]

    def structure(self) -> object:
        """Return the operations without their phrasing, and with each node's type and size in place of its name."""
        fabric = self.topology.fabric()
        return [
            {"kind": operation.kind}
            | {
                name: _nameless(getattr(operation, name), fabric)
                for name in operation.model_dump(exclude=set(Operation.model_fields))
            }
            for operation in self.operations
        ]


def _nameless(value: Any, fabric: Fabric) -> Any:
    """Return a field's value with each node's name replaced by its MALT kind, its number of edges and its capacity."""
    if isinstance(value, tuple):
        return sorted((_nameless(item, fabric) for item in value), key=json.dumps)
    if not isinstance(value, str) or value in KINDS:
        return value
    return [fabric.role(value), len(fabric.below[value]), fabric.capacity(value)] if value in fabric.nodes else None
