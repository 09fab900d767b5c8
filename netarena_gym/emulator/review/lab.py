"""`ReviewedLab`, the caller's handle on a network whose every change is reviewed. It does not run in the worker."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.core.world import Budget
from netarena_gym.emulator.lab import CommandResult, Lab, node_plans
from netarena_gym.emulator.review.results import Deviation, Fate, Review, Traffic
from netarena_gym.netmodel.firewall import rules_in_order
from netarena_gym.netmodel.settings import Configuration
from netarena_gym.netmodel.topology import Segment

_TIMEOUT_SECONDS = 3600.0  # Each of a command's changes can call for an audit of every class.


def reference(
    healthy: Configuration, outside: str | None = None, watched: Collection[str] = (), is_repair: bool = True
) -> dict[str, Any]:
    """Return what a network is reviewed against, as the argument `reference` of `ReviewedLab.load()`.

    Args:
        healthy: the settings, when healthy, of each node whose settings may then differ from those at the start.
        outside: the name of the subnet that stands for the Internet.
        watched: hosts whose traffic is always compared with the healthy network's, and not only where it can be harmed.
        is_repair: whether all traffic is compared with the healthy network's once every listed flow holds.
    """
    return {"healthy": node_plans(healthy), "outside": outside, "watched": list(watched), "is_repair": is_repair}


class Prepared(NamedTuple):
    """What `ReviewedLab.prepare()` has found: the failing checks, the review, and the size of the repair."""

    failing: frozenset[Check]
    review: Review
    settings_to_repair: int | None
    """How many settings its solution changes, or None if that does not make every flow hold."""


class ReviewedLab(Lab):
    """A lab whose commands' results come with reviews. Give `load()` a `reference()`."""

    service = "netarena_gym.emulator.review.service:ReviewedService"

    def __init__(self) -> None:
        super().__init__()
        self._worker.timeout = _TIMEOUT_SECONDS

    def load(
        self, segments: Sequence[Segment], configuration: Configuration, *arguments: Any, **options: Any
    ) -> frozenset[Check]:
        """Replace the network as `Lab.load()` does, and tell the worker of its NAT rules."""
        rules = ((node, rule) for node, settings in configuration.items() for rule in rules_in_order(settings))
        nat = [(node, rule.to_address) for node, rule in rules if rule.is_nat]
        return super().load(segments, configuration, *arguments, nat=nat, **options)

    def prepare(self, preparations: Sequence[tuple[str, str]], solution: Sequence[tuple[str, str]]) -> Prepared:
        """Set a user's scenario up on the loaded network, and make its healthy copy.

        Args:
            preparations: the node and text of each command that sets the task up. They run on the network and on both
                copies.
            solution: the commands that solve the task. They run only on the copy that is to be the healthy one.

        Raises:
            ValueError: a preparation has failed.
        """
        reply = self._worker.call("prepare", preparations=preparations, solution=solution)
        if "failure" in reply:
            raise ValueError(reply["failure"])
        return Prepared(self._failing_checks(reply["state"]), _review(reply["review"]), reply["settings"])

    def run(self, node: str, script: str, budget: Budget, look_only: bool = False) -> CommandResult:
        """Run a shell script on a node, and return its result with a `Review` for each change that it made."""
        result = super().run(node, script, budget, look_only)
        return result._replace(reviews=[_review(each) for each in result.reviews])

    def changed_groups(self) -> list[object]:
        """Return each group of settings that differs from the start, with its node."""
        return list(self._worker.call("changed_groups"))


def _review(fields: Sequence[Any]) -> Review:
    """Rebuild a review that has travelled as JSON."""
    review = Review(*fields)
    deviations = [Deviation(Traffic(*each[0]), Fate(*each[1]), Fate(*each[2]), each[3]) for each in review.deviations]
    return review._replace(deviations=deviations)
