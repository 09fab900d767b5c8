"""What build-out's oracle says of a request: why it reads, what it has read, and how the change keeps traffic going."""

from collections.abc import Iterator, Sequence

from netarena_gym.core.plan import ANY_OUTPUT, Reason, Remark, listed, say, shown
from netarena_gym.envs.buildout.obsolete import clean_up_steps
from netarena_gym.envs.buildout.operations import CATALOG
from netarena_gym.envs.buildout.operations.base import Phase
from netarena_gym.envs.buildout.task import BuildoutTask, ChangeRequest
from netarena_gym.envs.linux.reads import reads_in_words, subjects

OF_FURTHER_READS = (say("What I have read does not yet show every address and rule that the change touches."),)
OF_OBSOLETE_READS = (say("The rules also demand that whatever is now obsolete is removed, so I look for it."),)

_BRING_UP = "Any filter goes in before the links come up, and an address before the routes that need it."
_METHODS = {
    "open_service": "The rule on {nodes} admits just that source, server and port, ahead of whatever refuses the rest.",
    "restrict_service": "On {nodes}, any ACCEPT for a client that stays goes in before the DROP, so none is cut off.",
    "isolate_tenant": "Its traffic passes one interface of {nodes}. I drop both ways there, below any exception.",
    "new_host": f"The host needs its assigned address, its link up, and a default route by its router. {_BRING_UP}",
    "new_subnet": f"The router and the hosts need their assigned addresses, and routes both ways. {_BRING_UP}",
    "new_site": f"The new router must forward, and needs a default route and routes back to its subnets. {_BRING_UP}",
    "outside_access": "The outside cannot answer a private address, so {nodes} must masquerade just that subnet.",
    "publish_service": "That takes a DNAT rule at the edge. A firewall comes after it, and sees the real address.",
    "move_service": "Once any firewall admits the new server, I replace the DNAT rule in one step, with no gap.",
    "drain_link": "I replace each route over that link on {nodes}, from the destination outwards, so none loops.",
    "steer_traffic": "A plain route would move every source. So on {nodes} I fill a table, and then add a rule for it.",
    "renumber_subnet": "I make before I break: the new prefix's rules, routes and addresses first, old addresses last.",
}
_NEEDS = {
    "access": "A rule needs the addresses behind those names, and its place among the rules that are there.",
    "connect": "New nodes need their assigned addresses, and the routes and filters that their like has.",
    "nat": "That needs the addresses behind those names, and the NAT and filter rules that are there.",
    "path": "I must know which routes lead over that link, and what other ways there are.",
    "address": "Any node may name the old prefix in a route or a rule, so I look at them all.",
}
_ORDER = {
    Phase.CLOSE: "Blocking comes before the other requests, so that none of them opens what must be shut.",
    Phase.RENUMBER: "Renumbering comes last, so that it covers what the other requests have added.",
}


def of_first_reads(request: ChangeRequest) -> Reason:
    """Return the reason to read what a request names."""
    need = _NEEDS.get(CATALOG[request.kind].family, "That needs the addresses behind those names.")
    return say(f'A request is: "{_gist(request)}".'), say(need)


def of_reads(lines: Sequence[str], is_the_rest: bool) -> Remark:
    """Return the remark that says what some lines read."""
    return say(f"{'One reply could not hold it all, so now ' if is_the_rest else ''}I read {reads_in_words(lines)}.")


def of_changes(task: BuildoutTask, number: int) -> Reason:
    """Return the reason for a request's changes: the addresses behind its names, and the method."""
    request = task.requests[number]
    remarks = [say(f'I can now carry out "{_gist(request)}".')] if task.requests[1:] else []
    phases = {CATALOG[each.kind].phase for each in task.requests}
    if len(phases) > 1 and (order := _ORDER.get(CATALOG[request.kind].phase)):
        remarks.append(say(order))
    if facts := list(_addresses(task, request)):
        seen = (shown(ANY_OUTPUT, "alias", value) for _, value in facts)
        remarks.append(say(*seen, f"By the aliases, {listed(f'{name} is {value}' for name, value in facts)}."))
    method = _METHODS.get(request.kind, "The request needs changes on {nodes}.")
    return (*remarks, say(method.format(nodes=listed([step.node for step in request.steps] or ["no node"]))))


def of_the_rest(lines: Sequence[str]) -> Remark:
    """Return the reason for changes that did not fit into the last reply."""
    nodes = listed(line.partition(":")[0] for line in lines)
    return say(f"The changes did not fit into one reply, so I go on in the same order, on {nodes}.")


def of_clean_up(task: BuildoutTask) -> Reason:
    """Return the reason to remove what the requests have made obsolete."""
    steps = clean_up_steps(task)
    if not steps:
        return ()
    olds = [f"the old prefix {each.old}" for each in task.renumberings()]
    olds += [f"the outside's way to {each.relieved}" for each in task.requests if each.relieved]
    things = subjects(each.settings[0].show() for each in steps)
    left = f"The {things} of {listed(step.node for step in steps)} still have {listed(olds, conjunction='or')}"
    return (say(f"{left}. No traffic needs that now, and the rules demand that it goes."),)


def _gist(request: ChangeRequest) -> str:
    """Return a request's text up to its first colon or full stop, or with its second sentence if that is the order."""
    first, *rest = request.text.removesuffix(".").split(". ")
    return f"{first}. {rest[0]}" if request.relieved and rest else first.partition(": ")[0]


def _addresses(task: BuildoutTask, request: ChangeRequest) -> Iterator[tuple[str, str]]:
    """Yield each subnet and link that a request names, with its prefix, and each host if they are few."""
    yield from ((each.name, each.subnet) for each in task.segments if each.name in request.concerns)
    hosts = [port for each in task.segments if each.switched for port in each.hosts if port.node in request.concerns]
    yield from ((port.node, port.address) for port in hosts if len(hosts) <= 2)
