"""What the incident oracle says while it reproduces a ticket, narrows it down and orders its repairs."""

from collections.abc import Iterator, Sequence

from netarena_gym.core.plan import Citation, Remark, WrongTurn, absent, listed, quote, say, shown
from netarena_gym.envs.incident.task import IncidentTask, InjectedFault, RepairPhase
from netarena_gym.envs.incident.ticket import Complaint
from netarena_gym.envs.linux.reads import reads_in_words, subjects
from netarena_gym.envs.tickets.reasons import CHANGES, cite_clause, of_result

_TESTS = {
    "curl": "the request",
    "echo": "the datagram",
    "dig": "the DNS query",
    "getent": "the system's lookup",
    "nc": "the connection",
    "ping": "the ping",
}
_ORDER = {
    RepairPhase.PREPARE: "Allowed traffic may now depend on another fault, so this repair comes before that one.",
    RepairPhase.CLOSE: "I close what must be shut before I restore anything, since an outage can hide a hole.",
    RepairPhase.RESTORE: "This path must work before any traffic is moved onto it.",
}


def of_results(lines: Sequence[str], is_again: bool = False) -> Iterator[Remark]:
    """Yield what the tests with a result of one line have printed."""
    for line in dict.fromkeys(lines):
        node, program = line.split()[:2]
        if program in _TESTS:
            yield of_result(line, f"On {node[:-1]}, {_TESTS[program]}", is_again, *["loss"] * (program == "ping"))


def of_tests(task: IncidentTask, complaints: Sequence[Complaint], lines: Sequence[str]) -> Iterator[Remark]:
    """Yield what the policy says of the ticket's traffic, and the reason to reproduce it."""
    for usage in filter(None, (each.usage for each in complaints)):
        ends = (task.inventory[each].addresses[0] for each in (usage.source, usage.target))
        number = task.intents.policy.clause_for(next(ends), next(ends), usage.protocol, usage.target_port)
        if task.inventory[usage.source].subnets != task.inventory[usage.target].subnets:
            traffic = f"{usage.protocol}/{usage.target_port} from {usage.source} to {usage.target}"
            yield cite_clause(number, f"The ticket is about {traffic}. The first clause that applies is ")
    yield say(f"Before I trust the ticket, I see for myself on {listed(_nodes(lines) or ['the nodes'])}.")


def of_narrowing(lines: Sequence[str]) -> Iterator[Remark]:
    """Yield the reasons to trace the ticket's traffic, and to read its resolver and the firewall before its target."""
    if traces := _nodes([each for each in lines if "traceroute" in each]):
        yield say(f"I trace the path from {listed(traces)}, to see how far packets get.")
    if resolvers := _nodes([each for each in lines if "resolv.conf" in each]):
        yield say(f"A name is involved, so I read how {listed(resolvers)} resolves names.")
    if filters := [each for each in lines if "traceroute" not in each and "resolv.conf" not in each]:
        yield say(f"The firewall in front of the target must agree with the policy: I read {reads_in_words(filters)}.")


def of_traces(lines: Sequence[str]) -> Iterator[Remark]:
    """Yield how far each traceroute among some lines has got."""
    for line in (each for each in lines if "traceroute" in each):
        node, target = line.partition(":")[0], line.split()[-1]
        last = Citation(use="word", command=line, words=("ms",), is_last=True)
        silent = say(shown(line), absent(line, "ms"), f"No hop answers {node}'s trace.")
        stops = say(f"The last answer to {node}'s trace is from ", last, ".", otherwise=silent)
        yield say(shown(line, target, "ms"), f"{node}'s trace reaches {target}.", otherwise=stops)


def of_audit(lines: Sequence[str]) -> Iterator[Remark]:
    """Yield the reason for the last looks. It names a node only if the change log does, since nothing else has yet."""
    things = subjects(line.partition(": ")[2] for line in lines) if lines else "settings"
    yield say(f"The whole site must be as the documents say, beyond the ticket too, so I compare more {things}.")
    for node in _nodes(lines)[:2]:
        yield say("The change log has ", quote(CHANGES, f"{node}:", is_last=True), ".")


def of_order(task: IncidentTask, fault: InjectedFault) -> Iterator[Remark]:
    """Yield why a repair comes before the others, and why its commands are in their order."""
    if any(other.phase > fault.phase for other in task.faults) and fault.phase in _ORDER:
        yield say(_ORDER[fault.phase])
    if fault.layer == "firewall" and fault.added and fault.removed:
        yield say("The right entry goes in before the wrong one comes out, so that nothing breaks in between.")


def suspect_name_server(task: IncidentTask, complaints: Sequence[Complaint]) -> Iterator[WrongTurn]:
    """Yield the false lead that a name in the ticket does not resolve, where no fault is in DNS or on its way."""
    for usage in filter(None, (each.usage for each in complaints)):
        if usage.name and ":" not in usage.address and not any(each.category == "dns" for each in task.faults):
            line = f"{usage.source}: dig +search +short {usage.name}"
            reason = say(f"The ticket names {usage.name}. It may be DNS, so I look that name up on {usage.source}.")
            unsure = say("That lookup is no answer by itself, so I go on with the traffic.")
            lesson = say(
                shown(line, usage.address), f"{usage.name} resolves rightly, so it is not DNS.", otherwise=unsure
            )
            yield WrongTurn(action=line, reason=(reason,), lesson=lesson)


def _nodes(lines: Sequence[str]) -> list[str]:
    """Return the nodes that some lines run on."""
    return list(dict.fromkeys(line.partition(":")[0] for line in lines))
