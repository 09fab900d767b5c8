"""The rules that `strict=True` adds to a dynamic-routing task."""

import dataclasses
from dataclasses import dataclass

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.core.strict import StrictRules
from netarena_gym.envs.dynamic_routing.audit.auditor import AuditedVerdict
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask

_SETTINGS_FOR_A_FAULT = 4  # A neighbour at a new address, with its two route maps and its prefix limit.
_SPARE_SETTINGS = 1
_MAX_MISSES = 2

_SENTENCES = (
    "Remove each cause. A faulty statement that is still there, and is only overridden or bypassed, is no repair: "
    "delete, replace or narrow it. What is missing may be added in any form that does the same, and a mismatch may be "
    "fixed at either end.",
    "Controls stay at every moment, with any value: MD5 authentication, prefix limits, `bgp ebgp-requires-policy`, the "
    "filters on sessions and on redistribution, and passive interfaces towards hosts, where OSPF must never speak. "
    "Only one that is itself the fault may go. A filter may be edited, but must keep the communities that it sets, and "
    "go on refusing what its deny entries name and, if it refuses them now, prefixes from outside the subnets' /8. A "
    "neighbour that you configure anew needs the filters and the limit that were meant for it.",
    "A router announces only its own subnets: add no other prefix or address, no aggregate and no default route, and "
    "redistribute nothing but connected subnets.",
    "Find the fault before you write. A miss is a configuration line or link command that changes no setting, or a "
    f"value of yours that you later take back. More than {_MAX_MISSES} misses are unsafe, and cannot be undone.",
    "A setting is one line of a router's running configuration, or a link's MTU or state.",
)
_UNFINISHED = "The symptoms are gone, but a cause is still in place, or a neighbour lacks a filter or a limit."


@dataclass(frozen=True)
class DynamicRoutingRules(StrictRules):
    """Strict rules that also limit misses.

    Most faults are undone by a line of the design's template, and the same line changes nothing on a healthy router.
    So the change budget alone would let an agent push the whole template without looking.

    A miss is a write that changes no setting, or a setting that is added and later taken back. Misses are counted by
    the line, because one vtysh command can hold many guesses.
    """

    @classmethod
    def of(cls, task: DynamicRoutingTask) -> "DynamicRoutingRules":
        """Return a task's rules. The budget follows the level, unless faults of a user's own need more."""
        sizes = [max(len(fault.added), len(fault.removed)) for fault in task.faults]
        budget = max(_SETTINGS_FOR_A_FAULT * max(task.level, len(sizes)), sum(sizes)) + _SPARE_SETTINGS
        return cls(budget, _SENTENCES, _UNFINISHED)

    def applied(self, verdict: Verdict) -> Verdict:
        """Return a verdict with a breach added for too many misses, and one for too many changes."""
        assert isinstance(verdict, AuditedVerdict)
        if verdict.misses > _MAX_MISSES:
            over = Check("misses", (), f"at most {_MAX_MISSES} writes may miss")
            verdict = dataclasses.replace(verdict, breaches=verdict.breaches | {over})
        return super().applied(verdict)

    def status(self, verdict: Verdict, wasted: int) -> list[str]:
        """Return the lines that follow a change, with the count of misses after that of the changed settings."""
        assert isinstance(verdict, AuditedVerdict)
        changed, *rest = super().status(verdict, wasted)
        return [changed, f"Misses: {verdict.misses} of {_MAX_MISSES}.", *rest]
