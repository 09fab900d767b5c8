"""What the Kubernetes oracle says while it follows a symptom."""

from collections.abc import Iterator

from netarena_gym.core.plan import ANY_OUTPUT, Remark, WrongTurn, absent, listed, quote, say, shown
from netarena_gym.envs.k8s.grader import SERVICE
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.symptoms import SymptomFormatter, SymptomGroup
from netarena_gym.envs.k8s.visibility import ObjectsRead


def of_symptom(symptom: SymptomGroup, formatter: SymptomFormatter, is_first: bool) -> Remark:
    """Return the remark that quotes the symptom to follow."""
    opening = "I take the first symptom: " if is_first else "Symptoms remain, so there is another fault: "
    return say(opening, quote(ANY_OUTPUT, start=f"- {formatter.line(symptom)}"), ".")


def of_reading(reading: ObjectsRead, symptom: SymptomGroup, formatter: SymptomFormatter) -> Iterator[Remark]:
    """Yield the reasons for what one action reads."""
    if symptom.sources == (SERVICE,):
        wanted = ["the Service"] * bool(reading.specs) + ["the Pods' labels and ports"] * (reading.pods is not None)
        yield say(f"A Service finds its Pods by label and port, so I read {listed(wanted or ['it'])}.")
        return
    if reading.pods is not None:
        yield say("Policies select by label, so I list the Pods with their labels and ports.")
    if reading.policies is not None:
        yield say("I list the policies with their selectors, to see which apply.")
    if policies := [each.name for each in reading.specs if not isinstance(each, Service)]:
        ends = [formatter.name(formatter.shown(symptom, end)[0]) for end in (symptom.sources, symptom.destinations)]
        rule = (
            "A connection needs both the source's egress and the target's ingress to allow it"
            if symptom.must_be_open
            else "One rule that is too wide, or a Pod that no policy isolates, is enough to let traffic through"
        )
        yield say(f"{rule}.")
        names = listed(policies, limit=6)
        yield say(f"By the listed selectors, {names} may bear on {ends[0]} -> {ends[1]}, so I read the rules.")
    if reading.namespaces:
        yield say("The symptoms cross namespaces, which rules select by label too, so I list those labels.")


def suspect_pods(key: str) -> WrongTurn:
    """Return the false lead that a workload which cannot be reached is not running."""
    namespace, _, name = key.partition("/")
    line = f"kubectl get pods -n {namespace} | grep {name}-"
    reason = say(f"Traffic to {name} fails. Its Pod may be down, so I check that first.")
    lesson = say(shown(line, "Running"), absent(line, "0/1"), f"{name} is running and ready, so it is not that.")
    return WrongTurn(action=line, reason=(reason,), lesson=lesson)
