"""Solving a task as an engineer would: take the first symptom, look at what bears on it, mend what is found.

What is looked at depends only on the symptom and on earlier output. A task is used only if that is enough to find
each fault and every value of its repair, which is what makes it solvable from what an agent can see.
"""

import json
import re
from collections.abc import Iterable, Sequence

from netarena_gym.core.limits import OUTPUT_CHARACTERS
from netarena_gym.envs.k8s.grader import SERVICE, Grader, common, without
from netarena_gym.envs.k8s.model.application import Application, Service, Workload
from netarena_gym.envs.k8s.model.policy import Policy
from netarena_gym.envs.k8s.model.reach import Flows
from netarena_gym.envs.k8s.repairs import needed_values, noun, repair, scope, values_in
from netarena_gym.envs.k8s.symptoms import MAX_LINES, Symptom, Wording, grouped
from netarena_gym.envs.k8s.task import Fault, with_faults

_SHORT_LIST = 30  # Rows. A longer list is filtered, or it would be cut.
_MAX_PODS = 24
_ROOM_FOR_HEADINGS = 400
_PODS = (
    "kubectl get pods -A -o custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,LABELS:.metadata.labels,"
    "'PORTS:..containerPort,PORT-NAMES:..ports[*].name' | tr -s ' '"
)
_SPEC = '{.metadata.name}{" "}{.spec}{"\\n"}'


class UnsolvableError(Exception):
    """Following the symptoms does not lead to a repair."""


def solve(app: Application, faults: Sequence[Fault], grader: Grader) -> list[str]:
    return _Engineer(app, faults, grader).work()


class _Engineer:
    def __init__(self, app: Application, faults: Sequence[Fault], grader: Grader) -> None:
        self._app, self._faults, self._grader = app, faults, grader
        self._inventory, self._wording, self._home = grader.inventory, Wording(grader), app.home
        self._actions: list[str] = []
        self._output = 0
        self._values: set[str] = set()
        self._known_pods: set[str] = set()
        self._read: set[tuple[str, str]] = set()
        self._policies = {policy.key: policy for policy in with_faults(app, faults).policies}
        self._listed: set[str] = set()

    def work(self) -> list[str]:
        remaining = frozenset(range(len(self._faults)))
        while remaining:
            wrong = self._grader.wrong_while[remaining]
            symptoms = grouped(self._grader.findings(wrong))[:MAX_LINES]
            if not symptoms:
                raise UnsolvableError("the remaining faults cancel out")
            self._values.update(re.findall(r"[\d./]+", " ".join(map(self._wording.line, symptoms))))
            first = symptoms[0]
            source, destination = (self._wording.shown(first, keys)[0] for keys in (first.sources, first.destinations))
            if source == SERVICE:
                self._inspect_service(destination, remaining)
            else:
                self._inspect_flow(source, destination, symptoms)
            index = self._culprit(remaining, {(source, destination): first.ports})
            self._mend(self._faults[index])
            remaining -= {index}
        return self._actions

    def _inspect_service(self, key: str, remaining: frozenset[int]) -> None:
        services = with_faults(self._app, [self._faults[index] for index in sorted(remaining)]).services
        backends = [pod for routes in self._grader.backends[key].values() for pod, _ in routes]
        self._act(*self._list_pods(backends), *self._read_specs([each for each in services if each.key == key]))

    def _inspect_flow(self, source: str, destination: str, symptoms: Sequence[Symptom]) -> None:
        named = [
            key
            for each in symptoms
            for keys in (each.destinations, each.sources)
            for key in self._wording.shown(each, keys)
        ]
        ends = [self._inventory.workloads[key] for key in (source, destination) if key in self._inventory.workloads]
        self._act(*self._list_pods([source, destination, *named]), *self._list_policies(ends))
        suspects = [
            policy
            for key, policy in sorted(self._policies.items())
            if key in self._listed and self._bears_on(policy, ends)
        ]
        namespaces = []
        if any(
            self._inventory.workloads[key].namespace != self._home for key in named if key in self._inventory.workloads
        ):
            namespaces = self._list_namespaces()
        self._act(*self._read_specs(suspects), *namespaces)

    def _bears_on(self, policy: Policy, ends: Iterable[Workload]) -> bool:
        """It selects either end or nothing at all, or it selects by an expression, which is easy to get wrong."""
        subjects = self._inventory.subjects(policy)
        doubtful = not subjects or bool(policy.pod_selector.match_expressions)
        return any(end.key in subjects or (doubtful and end.namespace == policy.namespace) for end in ends)

    def _list_pods(self, keys: Iterable[str]) -> list[str]:
        workloads = self._inventory.workloads
        wanted = [key for key in dict.fromkeys(keys) if key in workloads and key not in self._known_pods][:_MAX_PODS]
        if not wanted:
            return []
        command = _PODS
        if len(workloads) > _SHORT_LIST:
            command += f" | grep -E '^NAMESPACE| ({'|'.join(workloads[key].name for key in wanted)})-[a-z0-9]{{5}} '"
        else:
            wanted = list(workloads)
        self._known_pods.update(wanted)
        shown = [
            [
                w.namespace,
                w.name,
                *w.labels,
                *w.labels.values(),
                *(str(x) for p in w.ports for x in (p.container_port, p.name)),
            ]
            for w in map(workloads.__getitem__, wanted)
        ]
        self._see([word for row in shown for word in row], size=sum(len(" ".join(row)) + 20 for row in shown))
        return [command]

    def _list_namespaces(self) -> list[str]:
        if ("namespaces", "") in self._read:
            return []
        self._read.add(("namespaces", ""))
        words = [word for each in self._app.namespaces for label in each.all_labels.items() for word in label]
        self._see(words, size=len(" ".join(words)) + 80 * len(self._app.namespaces))
        return ["kubectl get namespaces --show-labels"]

    def _list_policies(self, ends: Sequence[Workload]) -> list[str]:
        command, shown = "kubectl get networkpolicy -A | tr -s ' '", list(self._policies.values())
        if len(shown) > _SHORT_LIST:
            labels = (f"={value}" for end in ends for value in end.labels.values())
            words = dict.fromkeys(["NAME", "<none>", "in [(]", *(end.name for end in ends), *labels])
            command += f" | grep -E '{'|'.join(words)}'"
            shown = [policy for policy in shown if re.search("|".join(words), _row(policy))]
        if all(policy.key in self._listed for policy in shown) and self._listed:
            return []
        self._listed.update(policy.key for policy in shown)
        self._see([], size=sum(len(_row(policy)) + 5 for policy in shown))
        return [command]

    def _read_specs(self, objects: Sequence[Policy | Service]) -> list[str]:
        unread = [each for each in objects if (noun(each), each.key) not in self._read]
        self._read.update((noun(each), each.key) for each in unread)
        commands = []
        for namespace in dict.fromkeys(each.namespace for each in unread):
            here = [each for each in unread if each.namespace == namespace]
            specs = [each.spec() for each in here]
            size = sum(
                len(json.dumps(spec, separators=(",", ":"))) + len(each.name) + 2
                for spec, each in zip(specs, here, strict=True)
            )
            self._see(values_in(specs), size)
            template = _SPEC if len(here) == 1 else f"{{range .items[*]}}{_SPEC}{{end}}"
            names = " ".join(each.name for each in here)
            commands.append(
                f"kubectl get {noun(here[0])} {names}{scope(namespace, self._home)} -o jsonpath='{template}'"
            )
        return commands

    def _see(self, values: Iterable[str], size: int) -> None:
        self._output += size
        if self._output > OUTPUT_CHARACTERS - _ROOM_FOR_HEADINGS:
            raise UnsolvableError("what must be read would be cut")
        self._values.update(values)

    def _act(self, *commands: str) -> None:
        self._output = 0
        if commands:
            self._actions.append("\n".join(commands))

    def _culprit(self, remaining: frozenset[int], symptom: Flows) -> int:
        """A fault behind the symptom that the inspection has exposed. One that alone explains it comes first."""
        wrong_while = self._grader.wrong_while
        explaining = [index for index in sorted(remaining) if without(symptom, wrong_while[remaining - {index}])]
        sharing = [index for index in sorted(remaining) if common(symptom, wrong_while[frozenset([index])])]
        for index in [*explaining, *sharing]:
            fault = self._faults[index]
            exposed = (
                (noun(fault.wrong), fault.wrong.key) in self._read
                if fault.wrong
                else self._can_rewrite(fault, remaining)
            )
            if exposed and needed_values(fault) <= self._values:
                return index
        raise UnsolvableError("the inspection does not show the fault, or the values that mend it")

    def _can_rewrite(self, deleted: Fault, remaining: frozenset[int]) -> bool:
        """A policy that isolates a Pod anew must be complete at once, so the symptoms must show all of it."""
        assert isinstance(deleted.right, Policy)
        rules = [*deleted.right.ingress, *deleted.right.egress]
        own = self._grader.wrong_while[frozenset([self._faults.index(deleted)])]
        if not rules or all(finding.must_be_open for finding in self._grader.findings(own)):
            return True
        symptoms = grouped(self._grader.findings(self._grader.wrong_while[remaining]))
        whole = all(s.is_bare_leak or max(len(s.sources), len(s.destinations)) <= s.most_names for s in symptoms)
        return whole and len(symptoms) <= MAX_LINES and all(rule.ports or not rule.peers for rule in rules)

    def _mend(self, fault: Fault) -> None:
        subject = "shared"
        if isinstance(fault.right, Policy) and len(subjects := self._inventory.subjects(fault.right)) == 1:
            subject = self._inventory.workloads[subjects[0]].name
        action = repair(fault, self._home, self._policies, subject)
        self._act(action)
        if isinstance(fault.target, Policy):
            self._policies.pop(fault.wrong.key if fault.wrong else "", None)
        if isinstance(fault.right, Policy):
            name = fault.right.name if fault.wrong else re.findall(r"name: (\S+)", action)[0]
            mended = fault.right.but(name=name)
            self._policies[mended.key] = mended
            self._listed.add(mended.key)
            self._read.add((noun(mended), mended.key))


def _row(policy: Policy) -> str:
    """Near enough to its line in kubectl's table for the same words to match."""
    selector = policy.pod_selector
    terms = [f"{key}={value}" for key, value in selector.match_labels.items()]
    terms += [
        f"{e.key} {e.operator.lower()} ({','.join(e.values)})" if e.values else e.key
        for e in selector.match_expressions
    ]
    return f"{policy.namespace} {policy.name} {','.join(terms) or '<none>'}"
