"""Starting an incident of a wanted sort, and writing commands from what its task holds."""

import shlex

from netarena_gym.envs.incident.config.firewall import FilterChain, FilterRule
from netarena_gym.envs.incident.intents import network
from netarena_gym.envs.incident.repair import repair
from tests.support.episodes import run

UNLISTED_PORT = 4711
_found = {}


def find(env, kind, nodes=9, having=(), **options):
    """The first task of a kind that meets each condition in `having`."""
    key = kind, nodes, tuple(having), *options.items()
    if key not in _found:
        tasks = (env.generate(seed, {"kinds": [kind], "nodes": nodes, **options}) for seed in range(300))
        _found[key] = next(task for task in tasks if all(holds(task) for holds in having))
    return _found[key]


def start(env, kind="never_allowed", nodes=9, having=(), **options):
    """Reset to such a task, and return it. That of the default kind has a healthy site."""
    env.reset(options={"task": find(env, kind, nodes, having, **options)})
    return env.task


def has_ipv6(task):
    return len(task.inventory["staff1"].addresses) > 1


def has_shop(task):
    return "shop" in task.nodes


def has_staff_apart(task):
    """Whether the staff's traffic to the wiki crosses a core."""
    return gateway(task, "staff1") != gateway(task, "wiki")


def is_balanced(task):
    return "balanced" in task.outline


def has_standby(task):
    return "standby core" in task.outline


def address(task, node, version=4):
    return task.inventory[node].addresses[version == 6]


def lan(task, host):
    return next(segment for segment in task.segments if any(port.node == host for port in segment.hosts))


def gateway(task, host):
    return lan(task, host).gateway.node


def cores(task):
    return [node for node in task.nodes if node.startswith(("core", "spine"))]


def port_towards(task, node, neighbour):
    links = (each for each in task.segments if {port.node for port in each.ports} == {node, neighbour})
    return next(links).port(node)


def unused(task, host, version=4):
    """An address of a host's subnet that no node has."""
    taken = {each for node in task.inventory.values() for each in node.addresses}
    subnet = network(task.inventory[host].subnets[version == 6])
    return next(str(subnet[place]) for place in range(77, 99) if str(subnet[place]) not in taken)


def items(task, node, kind, **fields):
    """A node's items of one type at the start, with these values."""
    own = (item for item in task.broken()[node] if isinstance(item, kind))
    return [item for item in own if all(getattr(item, name) == value for name, value in fields.items())]


def inserting(rule):
    """The command that puts a rule first in its chain."""
    if rule.stack == "nft":
        return f"nft 'insert rule inet {rule.table} {rule.chain} {rule.nft_words()}'"
    return f"{rule.stack} -t {rule.table} -I {rule.chain} {rule.iptables_words()}"


def first_rule(task, node, hook, action="accept", source=None, to=None, port=None, version=4, **fields):
    """The line that gives one of a node's base chains a new first rule, in the node's own stack."""
    stacks = ("nft", "iptables" if version == 4 else "ip6tables")
    chains = items(task, node, FilterChain, hook=hook, priority="filter")
    own = (each for each in chains if each.stack in stacks and each.table != "legacy")
    chain = next(own, FilterChain(stack=stacks[1], table="filter", name=hook.upper()))
    for side, prefix in (("sources", source), ("destinations", to)):
        fields[side] = (str(network(prefix)),) if prefix else ()
    fields |= {"protocol": "tcp", "ports": ((port, port),)} if port else {}
    place = {"stack": chain.stack, "table": chain.table, "chain": chain.name, "position": 0}
    return (
        f"{node}: {inserting(FilterRule(**place, version=version * (chain.stack == 'nft'), action=action, **fields))}"
    )


def printing(text):
    return f"printf '%s\\n' {shlex.join(text.splitlines())}"


def vtysh(node, *lines):
    return f"{node}: vtysh -c 'configure terminal' " + " ".join(f"-c '{line}'" for line in lines)


def repairs(task):
    """The oracle's lines that change something."""
    return [f"{fault.node}: {command}" for fault in task.faults for command in repair(task, fault)]


def right_report(task):
    return f"finish {task.answer.to_json()}"


def close(env, *lines):
    """Play each line as `run()` does, and then give the right report."""
    return run(env, *lines, right_report(env.task))
