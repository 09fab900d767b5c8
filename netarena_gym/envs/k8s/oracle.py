"""The reference solution: kubectl commands that follow the symptoms to each fault, and fix it.

It writes out the investigation of `visibility.py`, which every generated task has passed. Generating a task does not
use this module, so it can change without changing any seed's task.
"""

import json
import shlex
from collections.abc import Iterator, Sequence

import yaml

from netarena_gym.envs.k8s.grader import K8sGrader
from netarena_gym.envs.k8s.model.application import Writable, manifest
from netarena_gym.envs.k8s.repairs import json_patch
from netarena_gym.envs.k8s.task import ObjectEdit
from netarena_gym.envs.k8s.visibility import Investigation, ObjectsRead

_PODS = (
    "kubectl get pods -A -o custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,LABELS:.metadata.labels,"
    "'PORTS:..containerPort,PORT-NAMES:..ports[*].name' | tr -s ' '"
)
_POLICIES = "kubectl get networkpolicy -A | tr -s ' '"
_SPEC = '{.metadata.name}{" "}{.spec}{"\\n"}'


def solve(grader: K8sGrader) -> list[str]:
    """Return actions that inspect and then solve the grader's task from its start."""
    home, steps = grader.app.home, Investigation(grader).run()
    actions = ("\n".join(_reads(step, home)) if isinstance(step, ObjectsRead) else repair(step, home) for step in steps)
    return [action for action in actions if action]


def repair(fault: ObjectEdit, home: str) -> str:
    """Return the smallest kubectl command that undoes a fault, where `home` is kubectl's default namespace."""
    if not fault.right:
        return f"kubectl delete {_operands([fault.target], home)}"
    if not fault.wrong:
        return f"kubectl apply -f - <<'EOF'\n{yaml.safe_dump(manifest(fault.right), sort_keys=False)}EOF"
    patch = json.dumps(json_patch(fault.wrong, fault.right), separators=(",", ":"))
    return f"kubectl patch {_operands([fault.target], home)} --type=json -p {shlex.quote(patch)}"


def _reads(reading: ObjectsRead, home: str) -> Iterator[str]:
    """Yield the commands that print what `reading` asks for."""
    if (pods := reading.pods) is not None:
        yield f"{_PODS} | grep -E '^NAMESPACE| ({'|'.join(pods)})-[a-z0-9]{{5}} '" if pods else _PODS
    if (patterns := reading.policies) is not None:
        yield f"{_POLICIES} | grep -E '{'|'.join(patterns)}'" if patterns else _POLICIES
    for namespace in dict.fromkeys(each.namespace for each in reading.specs):
        here = [each for each in reading.specs if each.namespace == namespace]
        template = _SPEC if len(here) == 1 else f"{{range .items[*]}}{_SPEC}{{end}}"
        yield f"kubectl get {_operands(here, home)} -o jsonpath='{template}'"
    if reading.namespaces:
        yield "kubectl get namespaces --show-labels"


def _operands(objects: Sequence[Writable], home: str) -> str:
    """Return how kubectl names objects of one kind in one namespace, such as `service web db -n shop`."""
    scope = "" if objects[0].namespace == home else f" -n {objects[0].namespace}"
    return f"{objects[0].kind.lower()} {' '.join(each.name for each in objects)}{scope}"
