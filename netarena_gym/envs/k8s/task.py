"""A task: a healthy application, and the changes that break it."""

import functools
import json
from collections.abc import Iterable
from typing import Any, Self

from pydantic import model_validator

from netarena_gym.core.task import Task, TaskData
from netarena_gym.envs.k8s.model.application import Application, Service
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Policy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.options import MAX_SERVICES

_MAX_WORKLOADS = 2 * MAX_SERVICES  # With room for those that serve the application, such as DNS.
_MAX_NAMESPACES = 1000


class Fault(TaskData):
    """One object as it should be and as it is. Either may be absent."""

    kind: str = ""
    right: Policy | Service | None
    wrong: Policy | Service | None
    excised: Policy | None = None
    """The policy with just its faulty item taken out, where that loses flows which worked."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.right or self.wrong):
            raise ValueError("a fault needs an object")
        return self

    @property
    def target(self) -> Policy | Service:
        target = self.wrong or self.right
        assert target
        return target


def with_faults(app: Application, faults: Iterable[Fault]) -> Application:
    return functools.reduce(lambda changed, fault: changed.replacing(fault.right, fault.wrong), faults, app)


class K8sTask(Task):
    app: Application
    """What it allows is the intent."""
    faults: tuple[Fault, ...]

    @model_validator(mode="after")
    def _not_too_large(self) -> Self:
        if len(self.app.workloads) > _MAX_WORKLOADS or len(self.app.namespaces) > _MAX_NAMESPACES:
            raise ValueError(f"a task has at most {_MAX_WORKLOADS} workloads, in {_MAX_NAMESPACES} namespaces")
        return self

    @property
    def broken(self) -> Application:
        return with_faults(self.app, self.faults)

    def structure(self) -> object:
        """A workload is known only by how many links policies give it, and a fault by the workloads that it touches."""
        inventory = Inventory(self.app)
        links = {key: [0, 0, 0] for key in inventory.workloads}
        for policy in self.app.policies:
            for direction in DIRECTIONS:
                for rule in policy.rules(direction):
                    peers = inventory.rule_peers(policy, rule)
                    for key in inventory.subjects(policy):
                        links[key][direction == "egress"] += len(peers)
                    for key in peers:
                        links[key][2] += 1

        def shapes(keys: Iterable[str]) -> list[list[int]]:
            return sorted(links[key] for key in keys)

        def shape(each: Policy | Service | None) -> Any:
            if isinstance(each, Policy):
                rules = [
                    (d, shapes(inventory.rule_peers(each, r)), len(r.ports)) for d in DIRECTIONS for r in each.rules(d)
                ]
                return shapes(inventory.subjects(each)), sorted(rules)
            return each and shapes(workload.key for workload in inventory.selected_by(each))

        return [shapes(links), sorted(json.dumps([f.kind, shape(f.right), shape(f.wrong)]) for f in self.faults)]
