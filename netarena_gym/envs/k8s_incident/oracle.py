"""The oracle, which works a ticket as an engineer would: it reads, reproduces, narrows down, repairs and verifies."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence

from netarena_gym.core.habits import with_habits
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.plan import PlannedAction, Remark, doing, looking
from netarena_gym.envs.k8s.habits import SLIPS, SPELLINGS
from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.strict.entries import entries as rule_entries
from netarena_gym.envs.k8s_incident import reasons
from netarena_gym.envs.k8s_incident.grading.access import NEW_POD
from netarena_gym.envs.k8s_incident.model.objects import ConfigMap, Deployment, ServiceOrAlias
from netarena_gym.envs.k8s_incident.object_reasons import explain_fault
from netarena_gym.envs.k8s_incident.repair import named, repairs_in_order
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite, K8sIncidentTask
from netarena_gym.envs.k8s_incident.ticket import TicketEntry
from netarena_gym.envs.tickets import reasons as desk

_SURVEY = ("kubectl get pods -A --show-labels", "kubectl get ns --show-labels", "kubectl get svc -A -o wide")
_WHOLE_LOGS = "--prefix --tail=-1 --ignore-errors"
_WORKLOADS_AT_ONCE = 6  # Past ten Pods, kubectl holds itself to five logs a second.
_MAX_HOPS_SHOWN, _MAX_SERVERS_SHOWN = 4, 2


def solution(task: K8sIncidentTask, entries: Sequence[TicketEntry], max_steps: int) -> list[str]:
    """Return the actions that close a ticket. With few steps, the looking is cut short first."""
    return [step.action for step in plan(task, entries, max_steps)]


def plan(
    task: K8sIncidentTask, entries: Sequence[TicketEntry], max_steps: int, rng: random.Random | None = None
) -> list[PlannedAction]:
    """Return the actions of `solution()` with their reasons. `rng` varies the order of looking."""
    site = task.site
    tests = [line for entry in entries for line in _reproduction(site, entry)]
    logs = [
        f"kubectl logs {_place(key)} --tail=12"
        for e in entries
        for key in e.chain[-_MAX_HOPS_SHOWN:]
        if key in site.programs
    ]
    ends = [key for entry in entries if entry.check and not entry.check.variable for key in entry.check.nodes]
    policies = [_policies(key.partition("/")[0]) for key in ends if key in site.programs or key.endswith(NEW_POD)]
    shown = [*policies, *(line for fault in task.faults for line in _showing(site, fault))]
    errors = list(_errors(site))
    # kubectl would wait for a Pod of a Deployment that has none, until the action's time is up.
    idle = [f"{_place(each.key)} " for each in task.start().cluster.workloads if not each.replicas]
    middle = [(list(_SURVEY), [reasons.OF_SURVEY], []), (errors, [reasons.OF_ERRORS], [reasons.of_logs(errors)])]
    stages: list[tuple[list[str], Iterable[Remark], Iterable[Remark]]] = [
        ([f"doc {name}" for name in task.documents], [desk.OF_DOCUMENTS], []),
        ([*tests, *logs], reasons.of_tests([*tests, *logs]), reasons.of_results(tests)),
        *(rng.sample(middle, len(middle)) if rng else middle),
        (shown, [reasons.of_audit(shown)], []),
    ]
    planned: list[PlannedAction] = []
    findings: list[Remark] = []
    for lines, reason, found in stages:
        if runnable := [line for line in dict.fromkeys(lines) if not any(place in line for place in idle)]:
            planned += _actions(looking, runnable, [*findings, *reason])
            findings = list(found)
    for number, turn in zip(range(len(planned)), (desk.WRONG_DOCUMENT, reasons.suspect_dns()), strict=False):
        planned[number] = planned[number].model_copy(update={"wrong_turns": (turn,)})
    ending = _ending(task, tests, errors, max_steps)
    ending[0] = ending[0].model_copy(update={"reason": (*findings, *ending[0].reason)})
    return with_habits([*planned[: max(0, max_steps - len(ending))], *ending], rng, SPELLINGS, SLIPS)


def _ending(task: K8sIncidentTask, tests: list[str], errors: list[str], max_steps: int) -> list[PlannedAction]:
    """Return the repairs, the tests that verify them, and the report. With few steps, nothing is verified."""
    finish = [f"finish {task.answer.to_json('object')}"]
    report = list(desk.of_report(task.answer, "another team's"))
    if task.answer.outcome != "fixed":
        return [doing(finish, *(each for fault in task.faults for each in explain_fault(task.site, fault)), *report)]
    repairs: list[tuple[list[str], list[Remark]]] = []
    for _, group in itertools.groupby(repairs_in_order(task), lambda each: each[0].stage):
        faults = list(group)
        lines = [line for _, commands in faults for line in commands]
        reason = [remark for fault, _ in faults for remark in explain_fault(task.site, fault)]
        reason += [reasons.OF_RESTARTS] if any(" rollout restart " in line for line in lines) else []
        repairs.append((lines, [*reason, *reasons.of_order(task, faults[0][0])]))
    ending = [
        *(action for lines, reason in repairs for action in _actions(doing, lines, reason)),
        *_actions(looking, [*tests, *errors] if repairs else [], [desk.OF_RETESTS]),
        doing(finish, *reasons.of_results(tests, is_again=True), *report),
    ]
    if len(ending) <= max_steps:
        return ending
    lines = [line for lines, _ in repairs for line in lines]
    return _actions(doing, [*lines, *finish], [remark for _, reason in repairs for remark in reason])


def _actions(kind: Callable[..., PlannedAction], lines: Sequence[str], reason: Sequence[Remark]) -> list[PlannedAction]:
    """Split commands into actions that keep to the limit, though a line may start two programs."""
    size = ACTION_COMMANDS // 2
    starts = range(0, len(lines), size)
    return [kind(lines[start : start + size], *([reasons.OF_THE_REST] if start else reason)) for start in starts]


def _place(key: str) -> str:
    """Return the words by which `exec` and `logs` find a Pod of a Deployment."""
    namespace, _, name = key.partition("/")
    return f"-n {namespace} deploy/{name}"


def _policies(namespace: str) -> str:
    """Return the command that lists a namespace's policies, one to a line."""
    return f"kubectl get netpol -n {namespace} -o json | jq -c '.items[] | {{name: .metadata.name, spec}}'"


def _errors(site: ClusterSite) -> Iterator[str]:
    """Yield the commands that search the logs of every workload that makes calls, for trouble that no request shows."""
    names: dict[tuple[str, str], dict[str, None]] = {}
    for each in site.cluster.workloads:
        if (program := site.programs[each.key]).calls or program.scrapes:
            key, value = next(iter(each.selector.items()))
            names.setdefault((each.namespace, key), {})[value] = None
    for (namespace, key), values in sorted(names.items()):
        for start in range(0, len(values), _WORKLOADS_AT_ONCE):
            selector = f"{key} in ({','.join(list(values)[start : start + _WORKLOADS_AT_ONCE])})"
            yield f"kubectl logs -n {namespace} -l '{selector}' {_WHOLE_LOGS} | grep -v ' INFO ' | sort -u"


def _reproduction(site: ClusterSite, entry: TicketEntry) -> Iterator[str]:
    """Yield the commands that show what a complaint is about."""
    if not (check := entry.check) or check.nodes[0] not in site.programs:
        return
    source, target = check.nodes[0], check.nodes[-1]
    if check.variable:
        for port in site.programs[entry.chain[0]].listens[: entry.chain[0] != source]:
            yield f"kubectl exec {_place(entry.chain[0])} -- curl localhost:{port.container_port}"
        yield f"kubectl exec {_place(source)} -- sh -c 'echo ${check.variable}; curl ${check.variable}'"
    elif check.port and (deployment := site.cluster.find(Deployment, target)):
        selector = ",".join(f"{key}={value}" for key, value in deployment.selector.items())
        address = f"$(kubectl get pods -n {deployment.namespace} -l {selector} -o jsonpath='{{..podIP}}')"
        yield f"kubectl exec {_place(source)} -- sh -c 'nc -zvn $0 {check.port}' {address}"
    elif any(host.name == target for host in site.externals):
        yield f"kubectl exec {_place(source)} -- " + (
            f"curl {target}:{check.port}" if check.port else f"dig +short {target}"
        )
    elif check.kind in ("replicas", "service", "misroute"):
        yield f"kubectl get endpoints -n {source.partition('/')[0]}"


def _showing(site: ClusterSite, fault: ClusterFault) -> Iterator[str]:
    """Yield the commands whose output shows a fault, or the gap where something is missing."""
    target = fault.target
    if isinstance(target, NetworkPolicy | Namespace) or fault.category == "labels":
        spaces = [target.namespace] if isinstance(target, NetworkPolicy) else []
        spaces = spaces or sorted({policy.namespace for policy in site.cluster.policies})
        yield from map(_policies, spaces)
    yield from (f"kubectl logs {_place(key)} | grep -v GET" for key in _servers(site, fault)[:_MAX_SERVERS_SHOWN])
    for each in _owners_of_port_names(site, fault):
        yield f"kubectl get {named(each)} -o json | jq -c '.spec.template.spec.containers[].ports'"
    if isinstance(target, ConfigMap):
        yield f"kubectl get cm -n {target.namespace}"
        yield f"kubectl get {named(target)} -o json | jq .data"
        users = site.restarts_for(fault.model_copy(update={"seen_in": "both"}))
        yield from (f"kubectl logs {_place(key)} | grep -v GET" for key in users[:1])
    if isinstance(target, Deployment) and fault.category != "labels":
        yield f"kubectl logs {_place(target.key)} --all-pods | grep -v GET | sort -s -k1,1"
    if isinstance(target, Deployment | ServiceOrAlias) and fault.wrong:
        yield f"kubectl get {named(target)} -o json | jq -c .spec"
    elif isinstance(target, ServiceOrAlias):
        behind = (site.cluster.get(Deployment, key) for key in _servers(site, fault)[:1])
        yield from (f"kubectl get {named(each)} -o json | jq -c .spec" for each in behind)


def _servers(site: ClusterSite, fault: ClusterFault) -> list[str]:
    """Return the Deployments whose port numbers the repair of a Service or a policy writes. Their logs have those."""
    if isinstance(fault.right, ServiceOrAlias):
        return [each.key for each in Inventory(site.cluster).selected_by(fault.right)]
    ports = _written_ports(site, fault)
    return sorted({key for port, key in ports if any(own.container_port == port for own in site.programs[key].listens)})


def _owners_of_port_names(site: ClusterSite, fault: ClusterFault) -> Iterator[Deployment]:
    """Yield a Deployment for each port name that the repair of a Service or a policy writes. No log has the names."""
    owners: dict[str, Deployment] = {}
    for name, key in sorted((name, key) for name, key in _written_ports(site, fault) if isinstance(name, str)):
        if any(port.name == name for port in site.cluster.get(Deployment, key).ports):
            owners.setdefault(name, site.cluster.get(Deployment, key))
    yield from owners.values()


def _written_ports(site: ClusterSite, fault: ClusterFault) -> Iterator[tuple[int | str | None, str]]:
    """Yield each port that a Service or a policy has lost, by number or name, with each Deployment that may have it."""
    inventory, right, wrong = Inventory(site.cluster), fault.right, fault.wrong
    if isinstance(right, ServiceOrAlias):
        kept = {port.target for port in wrong.ports} if isinstance(wrong, ServiceOrAlias) else set()
        for target in {port.target for port in right.ports} - kept:
            yield from ((target, each.key) for each in inventory.selected_by(right))
    elif isinstance(right, NetworkPolicy):
        for each in rule_entries([right]) - rule_entries([wrong] if isinstance(wrong, NetworkPolicy) else []):
            if each.port:
                servers = each.scope.subjects(inventory) if each.scope.direction == "ingress" else each.peers(inventory)
                yield from ((each.port.port, key) for key in servers)
