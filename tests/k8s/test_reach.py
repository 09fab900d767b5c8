"""`netarena reach` against an independent analyser's expectations."""

import json
import re

import pytest
from typer.testing import CliRunner

from netarena_gym.cli.main import build_app
from tests.k8s.objects import admitting, workload, write
from tests.support.shared_data import SHARED_DATA, needs_shared_data

CASES = sorted(path.parent for path in SHARED_DATA.glob("netpol/*/expected.txt"))
WORKLOAD_PAIR = re.compile(r"(\S+/\S+)\[\w+\] => (\S+/\S+)\[\w+\] : (.*)")


def reach(*arguments):
    result = CliRunner().invoke(build_app(), ["reach", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_replicas_are_shown_in_text_and_on_request_in_json(tmp_path):
    path = write(tmp_path / "app.yaml", workload("queue", replicas=3), admitting({}, port=9093))
    assert reach(path) == "default/queue -> default/queue: TCP 9093\n"
    assert reach(path, "--no-replicas") == "No workload may connect to another.\n"
    row = {"source": "default/queue", "destination": "default/queue", "ports": {"TCP": [[9093, 9093]]}}
    assert json.loads(reach(path, "--json", "--replicas")) == [row]
    result = CliRunner().invoke(build_app(), ["reach", str(path), "--json"])
    assert json.loads(result.stdout) == [] and "(default/queue -> default/queue): add --replicas" in result.stderr


def test_a_line_that_holds_for_only_some_pods_gets_a_note(tmp_path):
    first = admitting({"matchLabels": {"apps.kubernetes.io/pod-index": "0"}})
    path = write(tmp_path / "app.yaml", workload("db", "StatefulSet", replicas=2), first)
    result = CliRunner().invoke(build_app(), ["reach", str(path)])
    assert result.stdout == "default/db -> default/db: TCP 5432\n" and "add --per-pod" in result.stderr
    assert reach(path, "--per-pod") == "default/db-0 -> default/db-1: TCP 5432\n"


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
