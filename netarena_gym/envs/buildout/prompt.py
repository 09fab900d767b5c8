"""The brief and the list of what is unmet. They use names, so the agent must look up addresses, routes and rules."""

import random
from collections import defaultdict

from netarena_gym.core.checks import Check
from netarena_gym.envs.buildout.grader import AddressCheck
from netarena_gym.envs.buildout.task import BuildoutTask
from netarena_gym.envs.linux import prompt, symptoms
from netarena_gym.envs.linux.picture import network
from netarena_gym.netmodel.flows import FlowCheck

_BRIEF = """\
You are a network engineer. This network of Linux routers and hosts is in use. Carry out the requests without \
disturbing it.

Rules:
- Any configuration that meets the requests is right. The list of what is not yet met is complete.
- {stays} That goes for what you have already achieved too. So filter before you connect, and make before you break.
- {working}{nat}.
- {budget}{strict}

{commands} `other` means the ports with no service, and `<->` both directions.

{network}
{look_only}
Requests:
{requests}
{barred}
{unmet}"""

REMOVE_THE_OBSOLETE = (
    "A request is met only once what it makes obsolete is removed, and not just overridden: a route or a NAT rule that "
    "is superseded, the firewall's opening for a server that is replaced, and every route, rule and static ARP entry "
    "that names a renumbered subnet's old addresses or gets in the way of its new ones."
)


def brief(task: BuildoutTask, unmet: str, max_steps: int, strict: str) -> str:
    """Return the first observation: the rules, the network, the requests and what is not yet met.

    `unmet` is the list of what is not yet met, and `strict` the rules that strict grading adds, if any.
    """
    requests = random.Random(task.id).sample(task.requests, len(task.requests))  # The agent must find a safe order.
    newcomers = {node for request in task.requests for node in request.newcomers}
    denied = [flow for flow in task.flows() if not flow.allowed and newcomers & {flow.source, flow.target}]
    heading = "\nThe new nodes are cabled and unconfigured. Their traffic may pass, but for this:"
    return _BRIEF.format(
        stays=prompt.STAYS_AS_IT_IS,
        working=prompt.WORKING_TRAFFIC,
        nat=prompt.BUT_FOR_NAT if any(intent.masqueraded_as for intent in task.intents) else "",
        budget=prompt.budget(max_steps),
        strict=strict,
        commands=prompt.COMMANDS,
        network=network(task),
        look_only=prompt.look_only(task.look_only),
        requests="\n".join(f"- {request.text}" for request in requests),
        barred="\n".join([heading, *symptoms.describe(denied), ""]) if denied else "",
        unmet=unmet,
    )


def describe(checks: frozenset[Check]) -> list[str]:
    """Word failing checks in few lines. Flows that share a condition are grouped, as are nodes with the same demand."""
    by_sentence: defaultdict[str, list[str]] = defaultdict(list)
    for check in checks:
        if isinstance(check, AddressCheck):
            by_sentence[check.demand] += check.nodes
        elif not isinstance(check, FlowCheck):
            by_sentence[check.text] = []
    flows = symptoms.describe_checks(check for check in checks if isinstance(check, FlowCheck))
    others = [f"{text}: {symptoms.node_list(nodes)}" if nodes else text for text, nodes in sorted(by_sentence.items())]
    return flows + others
