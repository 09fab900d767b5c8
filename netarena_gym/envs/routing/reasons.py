"""What routing's oracle says of a symptom, of where it looks, and of what it finds."""

from collections.abc import Iterator, Sequence

from netarena_gym.core.plan import Citation, Remark, WrongTurn, absent, listed, quote, say, shown
from netarena_gym.envs.linux.reads import subjects
from netarena_gym.netmodel.flows import Flow


def of_symptom(flow: Flow, is_first: bool) -> Iterator[Remark]:
    """Yield the remarks that name the symptom to follow, and say what its sort points to."""
    traffic = f"{flow.service} from {flow.source} to {flow.target}"
    opening = "I take one symptom" if is_first else "Symptoms remain, so there is another fault. The next"
    yield say(f"{opening}: {traffic} {'fails' if flow.allowed else 'gets through, and must be blocked'}.")
    if not flow.allowed:
        yield say("Too much passes, which points to a firewall.")
    elif flow.protocol != "icmp":
        yield say("No ping is listed as failing, so a filter or NAT is likelier than a route.")


def of_aliases(nodes: Sequence[str], is_for_repair: bool) -> Remark:
    """Return the reason to read some nodes' interface aliases."""
    if is_for_repair:
        return say(f"The repair needs an address that I have not seen, so I read the aliases of {listed(nodes)}.")
    return say(f"Routes and rules name addresses and not hosts, so I read those assigned to {listed(nodes)}.")


def of_look(node: str, commands: Sequence[str], ground: str) -> Remark:
    """Return the reason to run some commands on a node. `ground` is a clause that says why that node."""
    if commands[0].startswith("traceroute"):
        return say(f"{ground}, so I trace the way from {node} to {commands[0].split()[-1]}.")
    return say(f"{ground}, so I read its {subjects(commands)}.")


def of_dead_end(node: str, commands: Sequence[str]) -> Remark:
    """Return what follows from commands whose output has not shown the fault."""
    line = f"{node}: {commands[0]}"
    if not commands[0].startswith("traceroute"):
        return say(shown(line), f"Nothing in {node}'s {subjects(commands)} explains the symptom.")
    target, last = commands[0].split()[-1], Citation(use="word", command=line, words=("ms",), is_last=True)
    silent = say(shown(line), absent(line, "ms"), f"No hop answers {node}'s trace.")
    stops = say(f"{node}'s trace does not arrive, and its last answer is from ", last, ".", otherwise=silent)
    return say(shown(line, target, "ms"), f"{node}'s trace reaches {target}, so small packets pass.", otherwise=stops)


def trace_by_name(line: str, target: str) -> WrongTurn:
    """Return the mistake of giving a traceroute its target's name."""
    botched = f"{line.rpartition(' ')[0]} {target}"
    lesson = say("That failed with ", quote(botched, target), ". Node names do not resolve, so I use the address.")
    return WrongTurn(action=botched, lesson=lesson)


def suspect_service(flow: Flow) -> WrongTurn:
    """Return the false lead that a service which cannot be reached is not running."""
    line = f"{flow.target}: ss -lnH --{flow.protocol}"
    reason = say(f"{flow.service} to {flow.target} fails. The service may be down, so I see whether it listens.")
    lesson = say(
        shown(line, str(flow.target_port)),
        f"{flow.target} does listen on port {flow.target_port}, so that guess was wrong.",
        otherwise=say("That does not explain it."),
    )
    return WrongTurn(action=line, reason=(reason,), lesson=lesson)


def suspect_link(host: str, dev: str) -> WrongTurn:
    """Return the false lead that the link of a host in a symptom is down."""
    line = f"{host}: ip -br link"
    reason = say(f"{host} is in a symptom. Its own link may be down, which is quick to check.")
    return WrongTurn(
        action=line, reason=(reason,), lesson=say(shown(line, dev, "UP"), f"{dev} is up, so it is not that.")
    )
