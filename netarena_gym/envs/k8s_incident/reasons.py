"""What the oracle of Kubernetes incidents says while it reproduces a ticket, narrows it down and orders its repairs."""

from collections.abc import Iterator, Sequence

from netarena_gym.core.plan import Remark, WrongTurn, absent, listed, quote, say, shown
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s_incident.task import ClusterFault, K8sIncidentTask, RepairStage
from netarena_gym.envs.tickets.reasons import of_result

OF_SURVEY = say("Policies and Services find Pods by label, so I list the Pods, the namespaces and the Services.")
OF_ERRORS = say("A ticket is partial, and an occasional call fails only in a log, so I search the callers' logs.")
OF_THE_REST = say("That did not fit into one reply, so I go on.")
OF_RESTARTS = say("A Pod keeps what it has started with, so the repair takes a restart.")

_MAX_RESULTS = 3
_ORDER = {
    RepairStage.PREPARE: "This comes first, since a later restart or lookup would stumble over it.",
    RepairStage.ACCESS: "Policies and labels must be right before more Pods send or get traffic.",
    RepairStage.SERVE: "This comes before I close what the old Pods still need.",
}
_SUBJECTS = {"netpol": "policies", "cm": "ConfigMaps", "deploy": "Deployments", "svc": "Services"}


def of_results(lines: Sequence[str], is_again: bool = False) -> Iterator[Remark]:
    """Yield what the first few tests that run in a Pod have printed."""
    for line in [each for each in dict.fromkeys(lines) if " exec " in each][:_MAX_RESULTS]:
        if variable := line.partition("echo $")[2].partition(";")[0]:
            answer = quote(line, without="[exit status", is_last=True)
            gives = f", and a call to it {'now gives' if is_again else 'gives'} "
            yield say(f"In {_workload(line)}, {variable} is ", quote(line), gives, answer, ".")
        else:
            test = "its own page" if "localhost" in line else "the lookup" if " dig " in line else "the connection"
            yield of_result(line, f"In {_workload(line)}, {test}", is_again)


def _workload(line: str) -> str:
    """Return the name of the Deployment that a command enters, or whose log it reads."""
    return line.partition("deploy/")[2].split()[0]


def of_tests(lines: Sequence[str]) -> Iterator[Remark]:
    """Yield the reason to reproduce the ticket. It names no workload, since the ticket may name only the first."""
    if any(" logs " not in line for line in lines):
        yield say("Before I trust the ticket, I see for myself.")
    if any(" logs " in line for line in lines):
        yield say("A workload fails when a dependency does, so I read logs, following the design's calls.")


def of_logs(lines: Sequence[str]) -> Remark:
    """Return an error that searches of the logs have found: if it can, one that no other failure has passed up."""
    remark = say(*map(absent, lines), "The callers' logs have no error.")
    for line in reversed(lines):
        remark = say("A log has ", quote(line, "ERROR"), ".", otherwise=remark)
    for line in reversed(lines):
        root = quote(line, "ERROR", without="status 503")
        remark = say("An error that is no mere 503 from further down is ", root, ".", otherwise=remark)
    return remark


def of_audit(lines: Sequence[str]) -> Remark:
    """Return the reason for the last looks. It names no object, since nothing may have pointed to one yet."""
    things = [name for word, name in _SUBJECTS.items() if any(f" get {word} " in line for line in lines)]
    things += ["what the programs log as they start"] * any(" logs " in line for line in lines)
    return say(f"To find the cause, I hold the {listed(things or ['objects'])} against the documents.")


def of_order(task: K8sIncidentTask, fault: ClusterFault) -> Iterator[Remark]:
    """Yield why the repairs of a fault's stage come before the others."""
    if any(other.stage > fault.stage for other in task.faults):
        yield say(_ORDER[fault.stage])
    if sum(other.stage == fault.stage for other in task.faults) > 1:
        yield say("Each write is judged by itself, so I order them such that none opens or cuts anything.")


def suspect_dns() -> WrongTurn:
    """Return the false lead that CoreDNS is not running."""
    line = f"kubectl get pods -n {DNS.namespace}"
    reason = say("Every call starts with a lookup, so I first see whether the cluster's DNS is running.")
    lesson = say(
        shown(line, DNS.name, "Running"),
        absent(line, DNS.name, "0/1"),
        "Its Pods are ready, so it is not simply down.",
        otherwise=say("That does not settle it."),
    )
    return WrongTurn(action=line, reason=(reason,), lesson=lesson)
