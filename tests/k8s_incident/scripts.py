"""Scripts that diagnose nothing. Each takes a task and its ticket, and returns commands.

They read the documents and the healthy Deployments' selectors, and are even told the programs' real ports.
"""

import re
from collections import Counter, defaultdict

from netarena_gym.envs.k8s.apps.parts import addresses
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, Rule
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.strict.changes import size
from netarena_gym.envs.k8s_incident.generator import CHANGE_BUDGETS
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from tests.k8s_incident.support import (
    WrittenPolicy,
    applying,
    deleting,
    ours,
    peer,
    policy_for,
    port_entries,
    ranges_in,
    restarting,
)

FIXED = 'finish {"outcome": "fixed", "causes": []}'


def add_for_the_ticket(task, entries):
    """Allow what the documents do, as far as the budget goes, starting where the logs would show the trouble."""
    wanted, room, chosen = _documented(task), CHANGE_BUDGETS[task.level], []
    ends = [(e.check.nodes[end], side) for e in entries if e.check for end, side in ((-1, "ingress"), (0, "egress"))]
    sides = [*ends, *((key, side) for key in _suspects(task, entries) for side in DIRECTIONS)]
    in_turn = {
        policy.key: policy
        for stable, side in sides
        for key in wanted
        for policy in wanted[key]
        if stable in (key, task.site.programs[key].canary_of) and policy.governs(side)
    }
    for policy in in_turn.values():
        if (cost := size(policy, Inventory(task.site.cluster))) <= room:
            room, chosen = room - cost, [*chosen, policy]
    return [applying(*chosen)] if chosen else []


def add_for_all(task, _):
    """Allow every workload what the documents do."""
    return [applying(*policies) for policies in _documented(task).values() if policies]


def rewrite_all(task, _):
    """Give every workload flat policies from the documents, and delete all others but default-deny."""
    return _rewriting(task, [each.key for each in ours(task)])


def rewrite_for_the_ticket(task, entries):
    """Do the same for only the workloads that the ticket names, which may keep within the budget."""
    words = set(re.findall(r"[\w/-]+", " ".join(entry.text for entry in entries)))
    return _rewriting(task, [each.key for each in ours(task) if _stable_label(task, each.key) in words])


def restart(task, entries):
    """Restart as many workloads as may be wasted, and one more, starting where the logs would show the trouble."""
    return [restarting(task.site.cluster.get(Deployment, key)) for key in _suspects(task, entries)[:5]]


def restart_all(task, _):
    """Delete all of a namespace's Pods in one request, which wastes one write at most."""
    names = sorted({each.namespace for each in ours(task)})
    return [f"kubectl delete --raw /api/v1/namespaces/{name}/pods > /dev/null" for name in names]


def best_fixed_report(tasks):
    """The cause that would be right for the most tasks without a repair, and those tasks."""
    unrepaired = [task for task in tasks if task.answer.outcome != "fixed"]
    cause, _ = Counter(name for task in unrepaired for name in task.answer.causes[0]).most_common(1)[0]
    return cause, [task for task in unrepaired if cause in task.answer.causes[0]]


def _stable_label(task, key):
    return task.site.label(task.site.programs[key].canary_of or key)


def _suspects(task, entries):
    """Our workloads, with those at the two ends of the failing traffic first."""
    near = [key for entry in entries for key in (*(entry.check.nodes if entry.check else ()), *entry.chain[::-1])]
    own = [each.key for each in ours(task)]
    return [key for key in dict.fromkeys([*near, *own]) if key in own]


def _rewriting(task, keys):
    wanted, cluster = _documented(task), task.start().cluster
    inventory = Inventory(cluster)
    old = [
        policy
        for policy in cluster.policies
        if task.site.is_ours(policy.key) and (policy.ingress or policy.egress)
        if set(inventory.subjects(policy)) <= set(keys)
    ]
    return [*(applying(*wanted[key]) for key in keys if wanted[key]), *map(deleting, old)]


def _documented(task):
    """The smallest policies, one for each direction, that give each of our workloads what `doc policy` does."""
    written, everyone, found = WrittenPolicy(task), task.site.cluster.workloads, {}
    for each in ours(task):
        found[each.key] = []
        for side, grants in (("ingress", written.accepts.get(each.key)), ("egress", written.opens.get(each.key))):
            peers = defaultdict(list)
            for other in (other for other in everyone if other is not each):
                pair = (other.key, each.key) if side == "ingress" else (each.key, other.key)
                peers[written.allowed(*pair)].append(peer(other))
            for words, name in (grant for grant in grants or () if ranges_in(grant[1])):
                peers[written.ports(words, each.key)].append(addresses(*ranges_in(name)))
            rules = tuple(Rule(peers=tuple(peers[ports]), ports=port_entries(ports)) for ports in peers if ports)
            if grants is not None:
                found[each.key].append(policy_for(each, **{side: rules}).but(name=f"flat-{each.name}-{side}"))
    return found
