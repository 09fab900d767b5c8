"""What the oracles of all incidents say: of the documents, of their tests, and of the report."""

from collections.abc import Iterator

from netarena_gym.core.plan import Remark, WrongTurn, absent, listed, quote, say, shown
from netarena_gym.envs.tickets.report import TrueAnswer

POLICY, CHANGES = "doc policy", "doc changes"
OF_DOCUMENTS = say("A ticket may blame the wrong thing, and only the documents say what is right, so I read them.")
OF_RETESTS = say("Nothing tells me whether a repair has worked, so I test again.")

WRONG_DOCUMENT = WrongTurn(
    action="doc topology",
    lesson=say(shown("doc topology", "The documents are"), "There is no such document, so I ask for those that exist."),
)


def of_result(line: str, name: str, is_again: bool, *words: str) -> Remark:
    """Return the remark that quotes the first line of a test's output with `words`. `name` is the test's name."""
    subject = f"{name} now" if is_again else name
    return say(f"{subject} gives ", quote(line, *words), ".", otherwise=say(absent(line), f"{subject} prints nothing."))


def cite_clause(number: int, opening: str) -> Remark:
    """Return a remark that ends in a quotation of one clause of the policy."""
    return say(opening, quote(POLICY, start=f"{number}. "))


def of_report(answer: TrueAnswer, out_of_reach: str) -> Iterator[Remark]:
    """Yield the reason for a report. `out_of_reach` says why the agent may not repair what it escalates."""
    causes = [names[0] for names in answer.causes]
    places = listed((f"{each.node} ({each.category})" for each in causes), limit=12) if not causes[0].clause else ""
    if answer.outcome == "no_fault":
        yield cite_clause(causes[0].clause, "The policy decides this traffic in the clause ")
        yield say("So what the ticket complains of is intended. I change nothing, and report that clause.")
    elif answer.outcome == "escalate":
        yield say(f"So the cause is in {places}, which is {out_of_reach}. I change nothing, and escalate.")
    else:
        yield say(f"I have repaired all that I found to differ from the documents, so I report {places}.")
