"""The kubectl commands that repair a fault."""

import itertools
import json
import shlex
from collections.abc import Container, Iterator

import yaml

from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.repairs import patch_between
from netarena_gym.envs.k8s_incident.model.objects import RESOURCES, ClusterObject, ConfigMap, Deployment, manifest_of
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite, K8sIncidentTask

_SHORT_NAMES = {"networkpolicies": "netpol", "services": "svc", "configmaps": "cm", "deployments": "deploy"}


def named(each: ClusterObject) -> str:
    """Return the words by which kubectl finds an object."""
    if isinstance(each, Namespace):
        return f"ns {each.name}"
    return f"{_SHORT_NAMES[RESOURCES[type(each)]]} {each.name} -n {each.namespace}"


def repair(site: ClusterSite, fault: ClusterFault, fresh: Container[str] = ()) -> Iterator[str]:
    """Yield the commands that put an object right, and then restart the Pods that have read the wrong one.

    The Deployments in `fresh` need no restart, since an earlier one has done all that it would.
    """
    if fault.seen_in != "pods":
        yield _write(fault.wrong, fault.right)
    for key in (each for each in site.restarts_for(fault) if each not in fresh):
        yield f"kubectl rollout restart {named(site.cluster.get(Deployment, key))}"


def repairs_in_order(task: K8sIncidentTask) -> Iterator[tuple[ClusterFault, list[str]]]:
    """Yield each of a task's faults with the commands that repair it, without any restart that would be wasted."""
    snapshot = task.start()
    for fault in task.faults:
        steps = task.site.steps_of_repair(snapshot, fault)
        restarts = zip(task.site.restarts_for(fault), itertools.pairwise(steps), strict=True)
        fresh = [key for key, (before, after) in restarts if before.running() == after.running()]
        snapshot = steps[-1]
        yield fault, list(repair(task.site, fault, fresh))


def _write(wrong: ClusterObject | None, right: ClusterObject | None) -> str:
    """Return the command that turns one form of an object into another, as an engineer would write it."""
    if not (wrong and right):
        if wrong:
            return f"kubectl delete {named(wrong)}"
        assert right
        return f"kubectl apply -f - <<'EOF'\n{yaml.safe_dump(manifest_of(right), sort_keys=False)}EOF"
    if isinstance(wrong, Namespace) and isinstance(right, Namespace):
        changes = [f"{key}={value}" for key, value in right.labels.items() if wrong.labels.get(key) != value]
        changes += [f"{key}-" for key in wrong.labels if key not in right.labels]
        return f"kubectl label {named(right)} --overwrite {' '.join(changes)}"
    if isinstance(wrong, Deployment) and isinstance(right, Deployment) and right.has_template_of(wrong):
        return f"kubectl scale {named(right)} --replicas={right.replicas}"
    if isinstance(wrong, ConfigMap) and isinstance(right, ConfigMap):
        data = dict.fromkeys(wrong.data.keys() - right.data.keys()) | dict(right.data.items() - wrong.data.items())
        return f"kubectl patch {named(right)} --type=merge -p {_quoted({'data': dict(sorted(data.items()))})}"
    patch = patch_between(manifest_of(wrong)["spec"], manifest_of(right)["spec"], "/spec")
    return f"kubectl patch {named(right)} --type=json -p {_quoted(patch)}"


def _quoted(data: object) -> str:
    """Return JSON as one word for the shell."""
    return shlex.quote(json.dumps(data, separators=(",", ":")))
