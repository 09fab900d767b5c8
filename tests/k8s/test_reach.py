"""`netarena reach` against an independent analyser's expectations."""

import json
import re

import pytest
from typer.testing import CliRunner

from netarena_gym.cli.main import build_app
from tests.support.shared_data import SHARED_DATA, needs_shared_data

CASES = sorted(path.parent for path in SHARED_DATA.glob("netpol/*/expected.txt"))
WORKLOAD_PAIR = re.compile(r"(\S+/\S+)\[\w+\] => (\S+/\S+)\[\w+\] : (.*)")


def reach(*arguments):
    result = CliRunner().invoke(build_app(), ["reach", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def expected_ports(text):
    if text == "All Connections":
        return {protocol: [[1, 65535]] for protocol in ("TCP", "UDP", "SCTP")}
    return {
        protocol: [[int(span.split("-")[0]), int(span.split("-")[-1])] for span in spans.strip(",").split(",")]
        for protocol, spans in re.findall(r"([A-Z]+) ([\d,-]+)", text)
    }


@needs_shared_data
def test_all_cases_are_found():
    assert len(CASES) == 23


@needs_shared_data
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_reach_agrees_with_the_analyser(case):
    lines = map(WORKLOAD_PAIR.fullmatch, (case / "expected.txt").read_text().splitlines())
    expected = {(line[1], line[2]): expected_ports(line[3]) for line in lines if line}
    rows = json.loads(reach(case / "manifests", "--json"))
    assert {(row["source"], row["destination"]): row["ports"] for row in rows} == expected


@needs_shared_data
def test_reach_prints_a_line_for_each_pair():
    lines = reach(SHARED_DATA / "online-boutique").splitlines()
    assert "default/cartservice -> default/redis-cart: TCP 6379" in lines
    assert "default/adservice -> default/frontend: all ports" in lines
    assert len(lines) == 26
