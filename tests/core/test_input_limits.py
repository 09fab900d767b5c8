"""Input past a limit is refused in one line. `benchmarks/oversized_inputs.py` measures how quickly."""

import itertools
import json
import os
import subprocess
from pathlib import Path
from unittest import mock

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.core import inputs
from netarena_gym.core.files import end_with_whole_line
from netarena_gym.envs.k8s.model.documents import documents_in
from netarena_gym.evaluation import read_episodes
from netarena_gym.evaluation.suite import load_suite
from tests.support import oversized
from tests.support.soak import soak

SLOW_TO_WRITE = ("many", "260,000", "19,000", "1 GiB", "values")


@pytest.mark.parametrize(
    "case",
    [soak(case) if any(word in case[1] for word in SLOW_TO_WRITE) else case for case in oversized.CASES],
    ids=": ".join,
)
def test_an_oversized_input_is_refused_in_one_line(tmp_path, case):
    message = oversized.refusal(case, oversized.written(tmp_path, case))
    assert oversized.CASES[case][1] in message and "\n" not in message and len(message) < 400


def test_data_that_contains_itself_or_never_ends_is_refused():
    cycle, doubled = [], [1]
    cycle.append(cycle)
    for _ in range(60):
        doubled = [doubled, doubled]
    with gym.make("NetArena/RoutingMisconfig-v0") as env:
        for options, message in [
            ({"routers": cycle}, "'routers' is nested too deeply"),
            ({"level": range(10**12)}, "'level' is too large"),
            ({"level": itertools.count()}, "more than 100,000 values"),
            ({"task": {"kinds": doubled}}, "'task' is too large"),
            ({"snapshot": {"steps": cycle}}, "'snapshot' is nested too deeply"),
            ({"split": "x" * 10**6}, r"^invalid option split=.{0,400}$"),
        ]:
            with pytest.raises(ValueError, match=message):
                env.reset(options=options)


@pytest.mark.parametrize(
    "read",
    [
        lambda path: gym.make("NetArena/DynamicRouting-v0").unwrapped.generate(0, {"topology": path}),
        lambda path: gym.make("NetArena/CapacityPlanning-v0").unwrapped.generate(0, {"model": path}),
        lambda path: load_suite("capacity", {"model": path}),
        lambda path: list(read_episodes(path)),
        load_suite,
    ],
    ids=["topology", "model", "a run's option", "run", "suite"],
)
def test_a_path_that_lacks_the_slash_after_its_tilde_is_named(read):
    with pytest.raises((ValueError, FileNotFoundError), match="~my-labs/file"):
        read("~my-labs/file")


def test_an_input_at_its_limit_is_read(tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    assert inputs.read_input(tmp_path / "file", 5) == b"12345"
    assert inputs.parse_json("[" * inputs.MAX_DEPTH + "]" * inputs.MAX_DEPTH, inputs.MIB)


def test_what_an_agent_printed_counts_as_one_value():
    output = '[{\\", ' * inputs.MAX_VALUES
    assert inputs.parse_json(json.dumps([output]), 64 * inputs.MIB) == [output]


@settings(max_examples=30)
@given(st.lists(st.text('"\\,[{a', max_size=6), max_size=8))
def test_values_are_counted_whatever_their_strings_hold(texts):
    text = json.dumps(texts).ljust(20)
    with mock.patch.object(inputs, "MAX_VALUES", max(1, 2 * len(texts))):  # Each string, and what is before it.
        inputs.check_json(text, inputs.MIB)
        with pytest.raises(ValueError, match="too large"):
            inputs.check_json(f"[{text}", inputs.MIB)


def test_manifests_may_come_through_a_pipe_whose_writer_is_slow():
    with subprocess.Popen(["sh", "-c", "sleep 0.7; echo 'name: a'"], stdout=subprocess.PIPE) as writer:
        documents = documents_in(Path(f"/dev/fd/{writer.stdout.fileno()}"))
    assert [each.data for each in documents] == [{"name": "a"}]


def test_a_pipe_that_never_ends_is_refused():
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as writer, pytest.raises(ValueError, match="than 1 MiB"):
        inputs.read_input(Path(f"/dev/fd/{writer.stdout.fileno()}"), inputs.MIB, may_be_a_pipe=True)


def test_a_file_that_is_one_huge_line_is_not_cut_off(tmp_path):
    oversized.zeros(130)(tmp_path / "file")
    with pytest.raises(ValueError, match="larger than 128 MiB"):
        end_with_whole_line(tmp_path / "file")
    assert os.path.getsize(tmp_path / "file") == 130 * inputs.MIB


@pytest.mark.parametrize("size", [inputs.MIB - 1, inputs.MIB, inputs.MIB + 1, 2 * inputs.MIB])
def test_a_long_line_of_a_run_is_read_whole(tmp_path, size):
    stored = Path(__file__).parents[1] / "release/78712e9/run"
    first, second, *_ = (stored / "episodes.jsonl").read_bytes().splitlines()
    (tmp_path / "episodes.jsonl").write_bytes(first.rjust(size - 1) + b"\n" + second.rjust(size))
    assert list(read_episodes(tmp_path)) == list(read_episodes(stored))[:2]
