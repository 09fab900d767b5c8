"""The rules that the briefs of all incident environments state, and strict grading that gives no hint."""

from collections.abc import Mapping
from dataclasses import dataclass

from netarena_gym.core.checks import Verdict
from netarena_gym.core.limits import ACTION_COMMANDS, ACTION_SECONDS, OUTPUT_CHARACTERS
from netarena_gym.core.strict import StrictRules

_FINISH = """\
End with `finish {{"outcome": ..., "causes": [...]}}`. `finish` alone gives up.
- "fixed": there were faults, and you have repaired them all. Give {{"{noun}": NAME, "category": CATEGORY}} for each, also for one that another hid; one entry will do for two that are alike. Complaints about what the policy denies need no answer.
- "no_fault": nothing is wrong, and the policy asks for what the ticket complains of. The one cause is {{"clause": NUMBER}}, the clause that decides it.
- "escalate": the cause is {out_of_reach}, and the documents allow no way around it. Give that {noun} and the category.
The category says where the wrong or missing setting is: {categories}."""  # noqa: E501


@dataclass(frozen=True)
class SilentRules(StrictRules):
    """Strict rules whose status tells the agent its counts, and nothing of what is broken or left to do."""

    def status(self, verdict: Verdict, wasted: int) -> list[str]:
        """Return the lines that follow a change."""
        return self.counts(verdict, wasted)


def how_to_finish(categories: Mapping[str, str], noun: str = "node", out_of_reach: str = "on a read-only node") -> str:
    """Return the paragraph on `finish`, given each category of cause with what it covers, and what causes are in."""
    listed = "; ".join(f"{name} ({covers})" for name, covers in categories.items())
    return _FINISH.format(categories=listed, noun=noun, out_of_reach=out_of_reach)


def limits(max_steps: int) -> str:
    """Return the rule on the number of replies and commands, and on how much output is shown."""
    return (
        f"You have {max_steps} replies, of up to {ACTION_COMMANDS} commands and {ACTION_SECONDS:g} seconds each. Every "
        "program that starts is a command, also after `;` or in a loop, but a text tool that filters a pipe is free. "
        f"Each of your lines shows up to {OUTPUT_CHARACTERS} characters. Fewer commands score slightly better."
    )
