"""A task: a healthy application, and the changes that break it."""

import functools
import json
from collections.abc import Iterable
from typing import Any, Self

from pydantic import model_validator

from netarena_gym.core.task import Task, TaskData
from netarena_gym.envs.k8s.model.application import Application, Writable
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.options import MAX_SERVICES

_MAX_WORKLOADS = 2 * MAX_SERVICES  # With room for those that serve the application, such as DNS.
_MAX_NAMESPACES = 1000


class ObjectEdit(TaskData):
    """A fault, as one policy or Service in its `right` form and its `wrong` form.

    `right` is None for an object that should not exist, and `wrong` is None for one that has been deleted.
    """

    kind: str = ""
    right: Writable | None
    wrong: Writable | None
    excised: NetworkPolicy | None = None
    """The policy with only its faulty peer, port or rule taken out, where doing so may block flows that worked."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        """Refuse a fault that has neither a right object nor a wrong one."""
        if not (self.right or self.wrong):
            raise ValueError("a fault needs an object")
        return self

    @property
    def target(self) -> Writable:
        """The object that the fault is about: its wrong form, or its right form if it has been deleted."""
        target = self.wrong or self.right
        assert target
        return target


def with_faults(app: Application, faults: Iterable[ObjectEdit]) -> Application:
    """Return the application with each fault's wrong object in place of its right one."""
    return functools.reduce(lambda changed, fault: changed.replacing(fault.right, fault.wrong), faults, app)


class K8sTask(Task):
    """A Kubernetes task: a healthy application, and the faults that are put into it."""

    app: Application
    """The healthy application. The traffic that it allows is the intent."""
    faults: tuple[ObjectEdit, ...]

    @model_validator(mode="after")
    def _not_too_large(self) -> Self:
        """Refuse an application with too many workloads or namespaces."""
        if len(self.app.workloads) > _MAX_WORKLOADS or len(self.app.namespaces) > _MAX_NAMESPACES:
            raise ValueError(f"a task has at most {_MAX_WORKLOADS} workloads, in {_MAX_NAMESPACES} namespaces")
        return self

    @property
    def broken(self) -> Application:
        """The application as the agent finds it."""
        return with_faults(self.app, self.faults)

    def structure(self) -> object:
        """Return the task without its names, which decides its split.

        A workload is described only by how many links the policies give it, and a fault by its kind and the workloads
        that it touches.
        """
        inventory = Inventory(self.app)
        # For each workload: how many peers its ingress rules have, its egress rules, and how often it is a peer.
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
            """Return the counts of links of these workloads, in sorted order."""
            return sorted(links[key] for key in keys)

        def shape(each: Writable | None) -> Any:
            """Describe a policy or a Service by the workloads that it selects and mentions."""
            if isinstance(each, NetworkPolicy):
                rules = ((direction, rule) for direction in DIRECTIONS for rule in each.rules(direction))
                outlines = sorted((d, shapes(inventory.rule_peers(each, rule)), len(rule.ports)) for d, rule in rules)
                return shapes(inventory.subjects(each)), outlines
            return each and shapes(workload.key for workload in inventory.selected_by(each))

        return [shapes(links), sorted(json.dumps([f.kind, shape(f.right), shape(f.wrong)]) for f in self.faults)]
