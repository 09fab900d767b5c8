"""The reference solution: kubectl commands that follow the symptoms to each fault, and fix it.

It writes out the investigation of `visibility.py`, which every generated task has passed. Generating a task does not
use this module, so it can change without changing any seed's task.
"""

import json
import random
import shlex
from collections.abc import Iterator, Sequence

import yaml

from netarena_gym.core.habits import with_habits
from netarena_gym.core.plan import PlannedAction, doing, looking
from netarena_gym.envs.k8s import reasons
from netarena_gym.envs.k8s.grader import K8sGrader
from netarena_gym.envs.k8s.habits import SLIPS, SPELLINGS
from netarena_gym.envs.k8s.model.application import Writable, manifest
from netarena_gym.envs.k8s.object_reasons import explain_object
from netarena_gym.envs.k8s.repairs import json_patch
from netarena_gym.envs.k8s.symptoms import SymptomFormatter, grouped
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
    return [step.action for step in plan(grader)]


def plan(grader: K8sGrader, rng: random.Random | None = None) -> list[PlannedAction]:
    """Return the actions of `solve()` with their reasons. `rng` varies how the commands that read are written."""
    home, formatter, remaining = grader.app.home, SymptomFormatter(grader), dict(enumerate(grader.faults))
    planned: list[PlannedAction] = []
    is_new_symptom = True
    for step in Investigation(grader).run():
        symptom = grouped(grader.findings(grader.wrong_while[frozenset(remaining)]))[0]
        opening = [reasons.of_symptom(symptom, formatter, is_first=not planned)] if is_new_symptom else []
        if isinstance(step, ObjectEdit):
            planned.append(
                doing([repair(step, home)], *opening, *explain_object(step.wrong, step.right, grader.inventory))
            )
            del remaining[next(number for number, fault in remaining.items() if _is_same(fault, step))]
            is_new_symptom = True
        elif lines := list(_reads(step, home)):
            target = formatter.shown(symptom, symptom.destinations)[0]
            may_be_down = is_new_symptom and symptom.must_be_open and target in grader.inventory.workloads
            guesses = (reasons.suspect_pods(target),) if may_be_down else ()
            look = looking(lines, *opening, *reasons.of_reading(step, symptom, formatter))
            planned.append(look.model_copy(update={"wrong_turns": guesses}))
            is_new_symptom = False
    return with_habits(planned, rng, SPELLINGS, SLIPS)


def _is_same(fault: ObjectEdit, fixed: ObjectEdit) -> bool:
    """Return whether the investigation has fixed this fault. It writes a deleted policy under a new name."""
    renamed = fault.right.but(name=fixed.right.name) if fault.right and fixed.right else fault.right
    return (fault.wrong, renamed) == (fixed.wrong, fixed.right)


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
