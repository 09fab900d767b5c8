"""The test that a task can be solved from what an agent can see. The generator keeps only tasks that pass it.

The test simulates a fixed investigation: take the first symptom, read the objects that bear on it, fix the fault that
they expose, and repeat. What is read depends only on the symptom and on earlier output. A task passes if that finds
every fault, and shows every value that its repair needs, without any output being cut.

This module decides which task a seed gives, so its behaviour is frozen, down to its estimates of size. A better way to
solve tasks belongs in `oracle.py`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from netarena_gym.envs.k8s.grader import SERVICE, K8sGrader
from netarena_gym.envs.k8s.model.application import Workload, Writable
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Flows, common, without
from netarena_gym.envs.k8s.repairs import needed_values, values_in
from netarena_gym.envs.k8s.symptoms import MAX_LINES, SymptomFormatter, SymptomGroup, grouped
from netarena_gym.envs.k8s.task import ObjectEdit, with_faults

MAX_OUTPUT = 7600
"""The characters that one action may print: the limit on a command's output, less room for headings."""

_MAX_UNFILTERED_ROWS = 30  # A longer list is filtered, or it would be cut.
_MAX_PODS = 24


class UnsolvableError(Exception):
    """Following the symptoms does not lead to a repair."""


class ObjectsRead(NamedTuple):
    """What one action of the investigation reads, which may be nothing. It leaves out what has been read before."""

    pods: Sequence[str] | None = None
    """The names of the workloads whose Pods are listed. An empty list means every Pod, and None no listing."""
    policies: Sequence[str] | None = None
    """Regular expressions that pick the rows of the list of policies. Empty and None mean the same as for `pods`."""
    specs: Sequence[Writable] = ()
    """The objects whose specs are printed."""
    namespaces: bool = False
    """Whether the namespaces are listed, with their labels."""


class Investigation:
    """One simulated investigation of a task, which tracks the objects and values that have been seen.

    Args:
        grader: The task's grader, which has the application, the faults and their symptoms.
    """

    def __init__(self, grader: K8sGrader) -> None:
        self._app, self._faults, self._grader = grader.app, grader.faults, grader
        self._inventory, self._formatter = grader.inventory, SymptomFormatter(grader)
        self._policies = {policy.key: policy for policy in with_faults(self._app, self._faults).policies}
        self._steps: list[ObjectsRead | ObjectEdit] = []
        self._output = 0
        self._values: set[str] = set()
        self._listed_pods: set[str] = set()
        self._listed_policies: set[str] = set()
        self._listed_namespaces = False
        self._read: set[tuple[str, str]] = set()

    def run(self) -> list[ObjectsRead | ObjectEdit]:
        """Play the investigation, and return its steps in order: what is read, and each fault as it is fixed.

        Raises `UnsolvableError` if it cannot find every fault.
        """
        remaining = frozenset(range(len(self._faults)))
        while remaining:
            symptoms = grouped(self._grader.findings(self._grader.wrong_while[remaining]))[:MAX_LINES]
            if not symptoms:
                raise UnsolvableError("the remaining faults cancel out")
            self._values.update(*map(self._formatter.numbers, symptoms))
            first = symptoms[0]
            source, destination = (self._formatter.shown(first, end)[0] for end in (first.sources, first.destinations))
            if source == SERVICE:
                self._inspect_service(destination, remaining)
            else:
                self._inspect_flow(source, destination, symptoms)
            index = self._exposed_fault(remaining, {(source, destination): first.ports})
            self._fix(self._faults[index])
            remaining -= {index}
        return self._steps

    def _inspect_service(self, key: str, remaining: frozenset[int]) -> None:
        """Read a misrouted Service, and the Pods that it should lead to."""
        services = with_faults(self._app, [self._faults[index] for index in sorted(remaining)]).services
        backends = [pod for routes in self._grader.backends[key].values() for pod, _ in routes]
        self._record(
            ObjectsRead(self._list_pods(backends), specs=self._read_specs(s for s in services if s.key == key))
        )

    def _inspect_flow(self, source: str, destination: str, symptoms: Sequence[SymptomGroup]) -> None:
        """List the Pods that the symptoms name and the policies, and then read the policies that bear on one flow."""
        workloads, shown = self._inventory.workloads, self._formatter.shown
        named = [key for each in symptoms for key in (*shown(each, each.destinations), *shown(each, each.sources))]
        ends = [workloads[key] for key in (source, destination) if key in workloads]
        self._record(ObjectsRead(self._list_pods([source, destination, *named]), self._list_policies(ends)))
        listed = (policy for key, policy in sorted(self._policies.items()) if key in self._listed_policies)
        suspects = self._read_specs(policy for policy in listed if self._bears_on(policy, ends))
        elsewhere = {workloads[key].namespace for key in named if key in workloads} - {self._app.home}
        self._record(ObjectsRead(specs=suspects, namespaces=bool(elsewhere) and self._list_namespaces()))

    def _bears_on(self, policy: NetworkPolicy, ends: Iterable[Workload]) -> bool:
        """Return whether a policy is worth reading for a flow between `ends`.

        It is if it selects either end. In their namespaces, so is one that selects nothing, or that selects by an
        expression, which is easy to get wrong.
        """
        subjects = self._inventory.subjects(policy)
        doubtful = not subjects or bool(policy.pod_selector.match_expressions)
        return any(end.key in subjects or (doubtful and end.namespace == policy.namespace) for end in ends)

    def _list_pods(self, keys: Iterable[str]) -> list[str] | None:
        """Mark the labels and ports of these workloads as seen, or of all if there are few. Return `Reading.pods`."""
        workloads = self._inventory.workloads
        wanted = [key for key in dict.fromkeys(keys) if key in workloads and key not in self._listed_pods][:_MAX_PODS]
        if not wanted:
            return None
        filtered = len(workloads) > _MAX_UNFILTERED_ROWS
        for key in wanted if filtered else workloads:
            workload = workloads[key]
            ports = (str(field) for port in workload.ports for field in (port.container_port, port.name))
            row = [workload.namespace, workload.name, *workload.labels, *workload.labels.values(), *ports]
            self._see(row, size=len(" ".join(row)) + 20)
            self._listed_pods.add(key)
        return [workloads[key].name for key in wanted] if filtered else []

    def _list_namespaces(self) -> bool:
        """Mark the namespaces' labels as seen. Return False if they have been seen before."""
        if self._listed_namespaces:
            return False
        self._listed_namespaces = True
        words = [word for each in self._app.namespaces for label in each.all_labels.items() for word in label]
        self._see(words, size=len(" ".join(words)) + 80 * len(self._app.namespaces))
        return True

    def _list_policies(self, ends: Sequence[Workload]) -> list[str] | None:
        """Mark as seen the names of the policies that may select `ends`, or of all if there are few.

        Returns the value of `Reading.policies`.
        """
        patterns: list[str] = []
        if len(self._policies) > _MAX_UNFILTERED_ROWS:
            labels = (f"={value}" for end in ends for value in end.labels.values())
            patterns = list(dict.fromkeys(["NAME", "<none>", "in [(]", *(end.name for end in ends), *labels]))
        rows = {key: row for key, each in self._policies.items() if re.search("|".join(patterns), row := _row(each))}
        if self._listed_policies and rows.keys() <= self._listed_policies:
            return None
        self._listed_policies.update(rows)
        self._see([], size=sum(len(row) + 5 for row in rows.values()))
        return patterns

    def _read_specs(self, objects: Iterable[Writable]) -> list[Writable]:
        """Mark the specs of the objects that have not been read before as seen, and return those objects."""
        unread = [each for each in objects if each.reference not in self._read]
        for each in unread:
            spec = each.spec()
            self._see(values_in(spec), size=len(json.dumps(spec, separators=(",", ":"))) + len(each.name) + 2)
            self._read.add(each.reference)
        return unread

    def _see(self, values: Iterable[str], size: int) -> None:
        """Mark `values` as seen, and add `size` characters to the action's output. Raise if that gets too long."""
        self._output += size
        if self._output > MAX_OUTPUT:
            raise UnsolvableError("what must be read would be cut")
        self._values.update(values)

    def _record(self, reading: ObjectsRead) -> None:
        """Add a reading to the steps as one action, and start counting the next action's output."""
        self._steps.append(reading)
        self._output = 0

    def _exposed_fault(self, remaining: frozenset[int], symptom: Flows) -> int:
        """Return the index of a fault behind `symptom` that can be fixed from what has been seen.

        A fault whose repair alone would change the symptom comes before one that shares it with another fault.
        """
        wrong_while = self._grader.wrong_while
        explaining = [index for index in sorted(remaining) if without(symptom, wrong_while[remaining - {index}])]
        sharing = [index for index in sorted(remaining) if common(symptom, wrong_while[frozenset([index])])]
        for index in [*explaining, *sharing]:
            fault = self._faults[index]
            exposed = fault.wrong.reference in self._read if fault.wrong else self._can_rewrite(fault, remaining)
            if exposed and needed_values(fault) <= self._values:
                return index
        raise UnsolvableError("the inspection does not show the fault, or the values that fix it")

    def _can_rewrite(self, deleted: ObjectEdit, remaining: frozenset[int]) -> bool:
        """Return whether the symptoms show enough of a deleted policy to write it again safely.

        A policy that isolates a Pod blocks all that it does not list, so it must be complete from the first write.
        """
        assert isinstance(deleted.right, NetworkPolicy)
        rules = [*deleted.right.ingress, *deleted.right.egress]
        own = self._grader.wrong_while[frozenset([self._faults.index(deleted)])]
        if not rules or all(finding.must_be_open for finding in self._grader.findings(own)):
            return True
        symptoms = grouped(self._grader.findings(self._grader.wrong_while[remaining]))
        whole = all(s.is_fully_open or max(len(s.sources), len(s.destinations)) <= s.max_names for s in symptoms)
        return whole and len(symptoms) <= MAX_LINES and all(rule.ports or not rule.peers for rule in rules)

    def _fix(self, fault: ObjectEdit) -> None:
        """Record the repair of a fault. The policy that it writes counts as seen."""
        if isinstance(fault.wrong, NetworkPolicy):
            self._policies.pop(fault.wrong.key, None)
        if isinstance(fault.right, NetworkPolicy):
            fixed = fault.right if fault.wrong else self._renamed(fault.right)
            fault = fault.model_copy(update={"right": fixed})
            self._policies[fixed.key] = fixed
            self._listed_policies.add(fixed.key)
            self._read.add(fixed.reference)
        self._steps.append(fault)

    def _renamed(self, deleted: NetworkPolicy) -> NetworkPolicy:
        """Return a deleted policy under a new, unused name, because its own name was never seen."""
        subjects = self._inventory.subjects(deleted)
        subject = self._inventory.workloads[subjects[0]].name if len(subjects) == 1 else "shared"
        name = f"{subject}-access" if deleted.ingress or deleted.egress else "default-deny"
        while f"{deleted.namespace}/{name}" in self._policies:
            name += "-2"
        return deleted.but(name=name)


def _row(policy: NetworkPolicy) -> str:
    """Return a policy's row in kubectl's table, closely enough for the same patterns to match it."""
    terms = [f"{key}={value}" for key, value in policy.pod_selector.match_labels.items()]
    for each in policy.pod_selector.match_expressions:
        terms.append(f"{each.key} {each.operator.lower()} ({','.join(each.values)})" if each.values else each.key)
    return f"{policy.namespace} {policy.name} {','.join(terms) or '<none>'}"
