"""Reading `doc` and `finish` in a reply, and scoring the report."""

import contextlib
import functools
import json
import random
import time

import pytest

from netarena_gym.core.errors import NoCommandError, UnreadableActionError
from netarena_gym.core.world import Command
from netarena_gym.envs.tickets.commands import Finish, ReadDocument, parse_with_ticket_commands
from netarena_gym.envs.tickets.report import RootCause, TicketReport, TrueAnswer, one_of, read_report

NODES, CATEGORIES = ("fw1", "core1", "wiki"), ("filter", "route")
CAUSES = [RootCause(node=node, category=category) for node in NODES for category in CATEGORIES]
FW1 = '{"outcome": "fixed", "causes": [{"node": "fw1", "category": "filter"}]}'
NODE = functools.partial(one_of, "node", choices=NODES)


def for_nodes(text):
    if commands := [Command(line) for line in text.splitlines() if line.startswith(NODES)]:
        return commands
    raise NoCommandError("no command")


def parse(text):
    return parse_with_ticket_commands(text, for_nodes, lambda value: read_report(value, NODE, CATEGORIES))


@pytest.mark.parametrize(
    "text",
    [
        f"finish {FW1}",
        f"All done.\n```\nfinish {FW1}\n```\nwiki: true",
        f"$ finish '{FW1}'",
        f"finish\n{json.dumps(json.loads(FW1), indent=2)}",
        'finish {"outcome": "Fixed", "causes": {"node": " FW1", "category": "filter", "why": "a rule"}}',
    ],
)
def test_a_report_is_read_as_models_write_it(text):
    assert [each.report for each in parse(text)] == [TicketReport("fixed", frozenset(CAUSES[:1]))]


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("{outcome: fixed}", "is not JSON"),
        ('{"causes": []}', "needs an outcome"),
        ('{"outcome": "done"}', "outcome.*done"),
        (FW1.replace("fw1", "fw2"), "node.*fw2"),
        (FW1.replace("filter", "acl"), "category.*acl"),
        ('{"outcome": "no_fault", "causes": [{"clause": -1}]}', "a cause is"),
        ('{"outcome": ' + "[" * 5000, "is not JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_report_is_refused_with_its_cause(report, message):
    with pytest.raises(UnreadableActionError, match=message):
        parse(f"finish {report}")


def test_prose_is_no_command():
    assert parse("finish the repair first\ndoc says that this is fine, mostly\nwiki: true") == [Command("wiki: true")]


def test_any_reply_is_read_or_refused_quickly():
    rng = random.Random(0)
    words = [
        "finish",
        "doc",
        " ",
        "\n",
        "{",
        "}",
        '"outcome"',
        ":",
        '"fixed"',
        ",",
        '"causes"',
        "[",
        "]",
        "9",
        "fw1: ",
        FW1,
    ]
    began, read = time.process_time(), []
    for _ in range(2000):
        with contextlib.suppress(UnreadableActionError):
            read.append(parse("".join(rng.choices(words, k=rng.randint(1, 30)))))
    for word in words:
        with contextlib.suppress(UnreadableActionError):
            parse(f"finish {word * (16_000 // len(word))}x")
    assert time.process_time() - began < 5
    assert len(read) > 100 and not any(isinstance(each, Finish) for commands in read for each in commands[:-1])


def test_the_pages_of_a_document_hold_all_of_it():
    text = "".join(f"line {number}\n" for number in range(2000))
    pages = [ReadDocument("doc", name="long", page=page).output({"long": text}) for page in (1, 2, 3, 4)]
    assert "".join(page.partition("[page")[0] for page in pages[:3]) == text and "are 1 to 3" in pages[3]


def test_a_true_cause_raises_the_diagnosis_and_a_false_one_lowers_it():
    rng = random.Random(0)
    for _ in range(300):
        one, other_name, two, *false = rng.sample(CAUSES, len(CAUSES))
        answer = TrueAnswer(outcome="fixed", causes=((one, other_name), (two,)))
        given = {one, *rng.sample(false[1:], rng.randint(0, 2))}
        base, with_true, with_false, with_both_names = (
            answer.diagnosis(TicketReport("fixed", frozenset({*given, *more})))
            for more in ([], [two], false[:1], [other_name])
        )
        assert 0 < with_false < base == with_both_names < with_true <= 1
        assert (with_true == 1) == (len(given) == 1)
