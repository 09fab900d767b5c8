"""The brief, which is the first observation. It gives symptoms and rules, and nothing of the configuration."""

ACTION_FORMAT = (
    "Reply with one shell command line that uses kubectl, such as `kubectl get networkpolicy`. "
    "Pipes, here-documents, grep, sed and jq work."
)

_BRIEF = """\
You are on call for an application in the Kubernetes namespace {home}{others}. Its connectivity is wrong. Repair it.

Rules:
- Mend every symptom. All other traffic, between any two workloads or with the outside, must stay exactly as it is \
meant to be, port by port. Mending one fault may uncover another.
- You may change NetworkPolicies and Services. Any other write is refused, and is a violation.
- Blocking a port that was rightly open, opening one that was rightly closed or misrouting a Service is a violation, \
even for a moment. This is checked after every kubectl command and every deletion, so change objects in place.
- Ports below are the Pods' own. An ipBlock matches only addresses outside the cluster. A range below excludes the \
narrower ones that policies name; "internet" is every other address.{strict}

{action_format} There is no edit, exec, logs or watch. You have {steps} steps; fewer commands are better.

Symptoms (source -> destination):
{symptoms}"""


def brief(home: str, namespaces: int, steps: int, symptoms: str, strict: str) -> str:
    """Return the brief for an application that has `namespaces` namespaces, of which `home` is kubectl's default."""
    others = " (kubectl's default; there are others)" if namespaces > 1 else ""
    return _BRIEF.format(
        home=home, others=others, action_format=ACTION_FORMAT, steps=steps, symptoms=symptoms, strict=strict
    )


def strict_rules(max_rewritten: int) -> list[str]:
    """Return the rules that strict grading adds, where `max_rewritten` settings may be deleted or replaced."""
    return [
        "Remove each cause. Delete, correct or narrow a faulty peer, port, selector or policy, even one that matches "
        "nothing. Allowing the traffic beside it, widening it or blocking it at the other end is no repair. What is "
        "missing may be added in any policy; a missing default-deny must select the whole namespace.",
        "Default-deny stays. What is closed to a Pod or a namespace that does not exist yet, or to the Pods' address "
        "range, must stay closed at every moment, unless a fault closed it. Selecting a workload by the label that "
        "names it, and a namespace by its name, is safe.",
        "A setting is a policy's selector, a policy type, a peer, a port entry, or a Service's selector or port. "
        f"Do not rewrite what is right: deleting or replacing more than {max_rewritten} of the settings that are in "
        "force now is unsafe, and for this limit one that you put back still counts.",
    ]
