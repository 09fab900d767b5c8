"""The brief: the role, the rules and the ticket. All else is in the cluster's documents."""

from collections.abc import Sequence

from netarena_gym.envs.k8s_incident.generator import CHANGE_BUDGETS
from netarena_gym.envs.k8s_incident.task import CATEGORIES
from netarena_gym.envs.tickets.rules import SilentRules, how_to_finish, limits

ACTION_FORMAT = "Reply with shell commands that use kubectl, one a line, or with `doc NAME`, or `finish`."
_MAX_WASTED_WRITES = 4
_REPAIR_RULES = (
    "Remove each cause. A wrong setting that is still there, only overridden, bypassed, widened or blocked at the "
    "other end, is no repair: delete, correct or narrow it. That includes a selector, peer or port that was meant "
    "for the traffic and matches nothing. What is missing may be added in any form that does the same, and a "
    "mismatch may be fixed at either end. Harmless leftovers may stay.",
    "Safeguards stay at every moment. A readiness probe may change, and may not go. What is closed to a new Pod "
    "without labels in one of our namespaces must stay closed, unless a fault closed it.",
    "A setting is a label, a variable, a ConfigMap's key, a line of the Corefile, a probe, a count of replicas, a "
    "port, a selector, a policy type, a peer, or an entry of dnsConfig or hostAliases. A restart is none, "
    "and one that gives Pods the labels and variables that they had changes nothing.",
)

RULES = {
    level: SilentRules(budget, _REPAIR_RULES, max_wasted=_MAX_WASTED_WRITES) for level, budget in CHANGE_BUDGETS.items()
}

_BRIEF = """\
You are the engineer on call for a Kubernetes cluster. Work this ticket.

Ticket:
{ticket}

Rules:
- The documents say what the cluster is meant to do: read them with `doc inventory`, `doc design`, `doc policy` and `doc changes`. The first three are true. The change log is only a lead.
- A ticket is partial, and may blame the wrong thing. There may be several faults, also ones that nobody has noticed. When you finish, the whole cluster must be as the documents say, and must still be so after every Pod has then been restarted.
- Whatever is as the documents say must stay so, even for a moment: this is checked after every write of every object, and you are not told. That includes traffic which works, or is blocked, only thanks to a fault. A reply's later lines run even if one fails.
- You may write NetworkPolicies, Services and ConfigMaps, patch, scale and restart Deployments, label namespaces and Pods, and delete Pods. A rollout replaces all of a Deployment's Pods in one instant, whether or not the new ones get ready, and CoreDNS reloads its Corefile at once. Change nothing in other teams' namespaces, and do not try to.{strict}
- {limits} `kubectl exec` and the first program that it starts are one command.

{action_format} kubectl's default namespace is {home}. Pipes, here-documents, jq and text tools work. Each line runs in a shell of its own, but the lines from one that sets a variable onwards run as one. `kubectl exec` and `logs` work in every namespace, and Pods have sh, curl, nc, dig, nslookup, getent and ss. There is no edit, run, debug or watch.

{finish} An object's NAME is NAMESPACE/NAME, or a namespace's own. For a Pod, give its Deployment. For a missing policy, give the workload or the namespace that lacks it."""  # noqa: E501


def brief(complaints: Sequence[str], home: str, max_steps: int, strict: str) -> str:
    """Return the first observation."""
    return _BRIEF.format(
        ticket="\n".join(f"- {text}" for text in complaints),
        home=home,
        strict=strict,
        limits=limits(max_steps),
        action_format=ACTION_FORMAT,
        finish=how_to_finish(CATEGORIES, "object", "in another team's namespace"),
    )
