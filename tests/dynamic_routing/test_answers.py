"""An answer of FRR's that cannot be read is an error, and never an empty table."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym import EmulatorError
from netarena_gym.envs.dynamic_routing.frr import answers

NEIGHBOUR = {
    "converged": "Full",
    "upTimeInMsec": 90500,
    "routerDeadIntervalTimerDueMsec": 30000,
    "ifaceAddress": "10.0.0.2",
    "linkStateRetransmissionListCounter": 1,
}
KINDS = ("Router", "Network", "Summary", "Asbr", "Nssa", "OpaqueLink", "OpaqueArea")
AREA = {f"lsa{kind}Checksum": number for number, kind in enumerate(KINDS)}
PEER = {"state": "Established", "connectionsEstablished": 2, "msgRcvd": 7, "msgSent": 8}
CASES = [
    (answers.adjacencies, {"neighbors": {"1.1.1.1": [NEIGHBOUR]}}, [("10.0.0.2", 90.5, 1)], []),
    (
        answers.checksums,
        {"lsaExternalChecksum": 9, "lsaAsOpaqueChecksum": 8, "areas": {"0.0.0.0": AREA}},
        [9, 8, *range(7)],
        [],
    ),
    (answers.dead_intervals, {"interfaces": {"e0": {"ospfEnabled": True, "timerDeadSecs": 20}}}, {20}, set()),
    (answers.sessions, {"peers": {"10.0.0.2": PEER}, "totalPeers": 3}, ([("10.0.0.2", 2, 7, 8)], 3), ([], 0)),
]
each_question = pytest.mark.parametrize(("read", "data", "value", "nothing"), CASES, ids=[c[0].__name__ for c in CASES])


def with_one_key_renamed(data):
    """Each copy of the data in which one of FRR's own keys has another name. The other keys are names or addresses."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(key, str) and key.isalpha():
            yield {("renamed" if name == key else name): each for name, each in data.items()}
        for changed in with_one_key_renamed(value) if isinstance(value, dict | list) else ():
            whole = copy.copy(data)
            whole[key] = changed
            yield whole


@each_question
def test_an_answer_is_read_and_a_removed_protocol_has_nothing(read, data, value, nothing):
    assert read(json.dumps(data)) == value
    assert read("{\n}\n") == nothing


@each_question
def test_every_key_that_is_read_must_be_there(read, data, value, nothing):
    renamed = list(with_one_key_renamed(data))
    assert len(renamed) >= 3
    for each in renamed:
        with pytest.raises(EmulatorError, match="lacks the key"):
            read(json.dumps(each))


@each_question
@given(cut=st.floats(0, 0.999), other=st.sampled_from(["% Unknown command: show\n", "[]", "null", "7", '{"a": 1}']))
def test_a_cut_answer_or_another_is_an_error(read, data, value, nothing, cut, other):
    text = json.dumps(data)
    for answer in (text[: int(cut * len(text))], other):
        with pytest.raises(EmulatorError, match=r"FRR's answer to `show .*` cannot be read"):
            read(answer)


def test_neighbours_and_interfaces_that_are_not_up_are_passed_over():
    expired = {"converged": "Full", "routerDeadIntervalTimerDueMsec": "inactive"}
    assert answers.adjacencies(json.dumps({"neighbors": {"1.1.1.1": [expired, {"converged": "Init"}]}})) == []
    assert (
        answers.dead_intervals(json.dumps({"interfaces": {"e0": {"ospfEnabled": False}, "e1": {"ospfRunning": False}}}))
        == set()
    )


@pytest.mark.parametrize("answer", ["", "% Unknown command: write terminal\n"])
def test_a_missing_configuration_is_an_error(answer):
    with pytest.raises(EmulatorError, match="`write terminal` cannot be read"):
        answers.configuration(answer)
