"""The oracle, which works a ticket as an engineer would: it reads, reproduces, narrows down, repairs and verifies."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from netarena_gym.core.habits import with_habits
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.plan import PlannedAction, Remark, WrongTurn, doing, looking
from netarena_gym.envs.dynamic_routing.statements import Statement
from netarena_gym.envs.incident import reasons
from netarena_gym.envs.incident.config.files import FileLine
from netarena_gym.envs.incident.config.firewall import FirewallItem
from netarena_gym.envs.incident.config.items import router_config
from netarena_gym.envs.incident.habits import SLIPS, SPELLINGS
from netarena_gym.envs.incident.intents import Usage
from netarena_gym.envs.incident.item_reasons import explain_fault
from netarena_gym.envs.incident.repair import repair
from netarena_gym.envs.incident.task import IncidentTask, InjectedFault
from netarena_gym.envs.incident.ticket import Complaint
from netarena_gym.envs.incident.traffic import ReachCheck, UsageCheck
from netarena_gym.envs.tickets import reasons as desk
from netarena_gym.envs.tickets.commands import pages_of
from netarena_gym.netmodel.base import BaseSetting

_RUNNING = "vtysh -c 'show running-config'"
_MAX_PEERS = 3


class _Stage(NamedTuple):
    """One round of looking: its lines, why they are run, what the next reply says of them, and its wrong turns."""

    lines: list[str]
    reason: Iterable[Remark]
    findings: Iterable[Remark] = ()
    wrong_turns: Iterable[WrongTurn] = ()


def solution(task: IncidentTask, complaints: Sequence[Complaint], max_steps: int) -> list[str]:
    """Return the actions that close a ticket. With few steps, the looking is cut short first."""
    return [step.action for step in plan(task, complaints, max_steps)]


def plan(
    task: IncidentTask, complaints: Sequence[Complaint], max_steps: int, rng: random.Random | None = None
) -> list[PlannedAction]:
    """Return the actions of `solution()` with their reasons. With `rng`, healthy nodes are inspected too."""
    tests = [line for complaint in complaints for line in _reproduction(task, complaint)]
    narrowing = [*_narrowing(task, complaints)]
    shown = [line for fault in task.faults for e in _showing(fault) if (line := f"{fault.node}: {e}") not in narrowing]
    shown += [line for line in _healthy_peers(task, rng) if line not in narrowing] if rng else []
    results, guesses = reasons.of_results(tests), reasons.suspect_name_server(task, complaints)
    stages = [
        _Stage([*_reading(task)], [desk.OF_DOCUMENTS], [], [desk.WRONG_DOCUMENT]),
        _Stage(tests, reasons.of_tests(task, complaints, tests), results, guesses),
        _Stage(narrowing, reasons.of_narrowing(narrowing), reasons.of_traces(narrowing)),
        _Stage(shown, reasons.of_audit(shown)),
    ]
    ending = _ending(task, tests, max_steps)
    planned: list[PlannedAction] = []
    findings: Iterable[Remark] = ()
    for stage in [each for each in stages if each.lines][: max(0, max_steps - len(ending))]:
        look = looking([*dict.fromkeys(stage.lines)][:ACTION_COMMANDS], *findings, *stage.reason)
        planned.append(look.model_copy(update={"wrong_turns": tuple(stage.wrong_turns)}))
        findings = stage.findings
    ending[0] = ending[0].model_copy(update={"reason": (*findings, *ending[0].reason)})
    return with_habits([*planned, *ending], rng, SPELLINGS, SLIPS)


def _reading(task: IncidentTask) -> Iterator[str]:
    """Yield the commands that read every page of the documents."""
    for name, text in task.documents.items():
        yield f"doc {name}"
        yield from (f"doc {name} {page}" for page in range(2, 1 + len(pages_of(text))))


def _ending(task: IncidentTask, tests: Sequence[str], max_steps: int) -> list[PlannedAction]:
    """Return the repairs, the tests that verify them, and the report. With few steps, the repairs are one action."""
    finish, report = [f"finish {task.answer.to_json()}"], desk.of_report(task.answer, "not ours to change")
    if task.answer.outcome != "fixed":
        # A remark after the first says how to repair, which is not for the agent to do here.
        evidence = (remark for fault in task.faults for remark in itertools.islice(explain_fault(task, fault), 1))
        return [doing(finish, *evidence, *report)]
    repairs = [
        doing(
            (f"{fault.node}: {command}" for command in repair(task, fault)),
            *explain_fault(task, fault),
            *reasons.of_order(task, fault),
        )
        for fault in task.faults
    ]
    retests = [looking(tests, desk.OF_RETESTS)] if tests and repairs else []
    if repairs and len(repairs) + len(retests) >= max_steps:
        merged = doing((each.action for each in repairs), *(remark for each in repairs for remark in each.reason))
        return [merged, doing(finish, *report)]
    return [*repairs, *retests, doing(finish, *reasons.of_results(tests, is_again=True), *report)]


def _healthy_peers(task: IncidentTask, rng: random.Random) -> Iterator[str]:
    """Yield, for each fault, the command that shows it on a healthy node: the other end of a mismatch, or a like one.

    An engineer cannot know beforehand which of them is at fault.
    """
    faulty = {fault.node for fault in task.faults}
    for fault in task.faults[:_MAX_PEERS]:
        role = task.inventory[fault.node].role
        for command in itertools.islice(_showing(fault), 1):
            peers = [
                name
                for name, items in task.healthy.items()
                if name not in faulty and task.inventory[name].role == role
                if fault.layer == "kernel" or command in _commands_that_show(items)
            ]
            other_ends = [name for name, _ in fault.also if name in peers]
            yield from (f"{name}: {command}" for name in other_ends[:1] or rng.sample(peers, min(len(peers), 1)))


def _reproduction(task: IncidentTask, complaint: Complaint) -> Iterator[str]:
    """Yield the commands that show what a complaint is about."""
    check = complaint.check
    if usage := complaint.usage:
        yield f"{usage.source}: {_use(usage, is_upload=isinstance(check, UsageCheck) and 'request' in check.result)}"
    elif lookup := complaint.lookup:
        yield f"{lookup.node}: dig +search +short {lookup.record} {lookup.name} | cut -c-100"
        yield from [f"{lookup.node}: getent ahosts {lookup.name}"] * (lookup.record != "TXT")
    elif isinstance(check, ReachCheck):
        attempt = check.attempt
        yield f"{check.nodes[0]}: " + (
            f"nc -zvw1 {attempt.address} {attempt.port}" if attempt.port else f"ping -c1 -W1 {attempt.address}"
        )
    elif check:
        for node in (each for each in check.nodes if router_config(task.healthy[each]).daemons[1:]):
            daemons = router_config(task.healthy[node]).daemons
            shows = {"ospfd": "show ip ospf neighbor", "bgpd": "show ip bgp summary", "zebra": "show ip route"}
            yield f"{node}: vtysh " + " ".join(f"-c '{shows[daemon]}'" for daemon in daemons)


def _use(usage: Usage, is_upload: bool) -> str:
    """Return the command that makes a use of a service."""
    if usage.protocol == "udp":
        return f"echo test | nc -u -w1 -p {usage.source_port} {usage.address} {usage.port}"
    version = "-6 " if ":" in usage.address else "-4 "
    host = usage.name or (f"[{usage.address}]" if ":" in usage.address else usage.address)
    return f"curl {version}{'-d $(printf %03000d) ' if is_upload else ''}http://{host}:{usage.port}/"


def _narrowing(task: IncidentTask, complaints: Sequence[Complaint]) -> Iterator[str]:
    """Yield the commands that follow each complaint's traffic: its route, and the firewall in front of its target."""
    gateways = {port.node: each.gateway.node for each in task.segments for port in each.hosts}
    for complaint in complaints:
        if usage := complaint.usage:
            yield f"{usage.source}: traceroute -n -q1 -w0.2 -m8 {usage.address}"
        if complaint.lookup:
            yield f"{complaint.lookup.node}: cat /etc/resolv.conf /etc/hosts"
        target = usage.target if usage else complaint.check.nodes[-1] if complaint.check else ""
        router = "fw1" if target in task.read_only else gateways.get(target, "")
        items = (item for item in task.healthy.get(router, ()) if isinstance(item, FirewallItem))
        yield from (f"{router}: {item.show()}" for item in itertools.islice(items, 1))


def _showing(fault: InjectedFault) -> Iterator[str]:
    """Yield the commands whose output shows a fault, or the gap where something is missing."""
    return _commands_that_show((*fault.added, *fault.removed))


def _commands_that_show(items: Iterable[object]) -> Iterator[str]:
    """Yield, for each item, the command whose output shows it."""
    for item in items:
        if isinstance(item, Statement):
            yield _RUNNING
        elif isinstance(item, BaseSetting | FirewallItem | FileLine):
            yield item.show()
