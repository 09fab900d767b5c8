import os
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.evaluation import evaluate, read_episodes
from netarena_gym.evaluation.suite import load_suite, shipped_suites
from netarena_gym.evaluation.summary import short_name
from tests.support.runs import netarena
from tests.support.soak import soak_except
from tests.support.toy_env import TOY

ROOT = Path(__file__).parents[2]
SUITE = f"""\
description = "Lamps, naïvely"
env = "{TOY}"
episodes = 12

[options]
max_steps = 6
notes = "notes.txt"

[[parts]]
name = "easy"
weight = 2
options = {{ level = 1, reward = {{ latency = 0.0 }} }}

[[parts]]
name = "pair"
require = ["kind03", "kind04"]

[parts.options]
kinds = ["kind03", "kind04", "kind05"]
level = [2, 3]
"""


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "notes.txt").write_text(" Mind the step.")

    def write(content):
        (folder / "mine.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / "mine.toml"

    return write


def test_a_suite_decides_the_tasks(write, tmp_path):
    summary = evaluate(write(SUITE), "oracle", out=tmp_path)
    episodes = list(read_episodes(tmp_path))
    assert {part: rates["episodes"] for part, rates in summary["by_part"].items()} == {"easy": 8, "pair": 4}
    assert Counter(each.part for each in episodes[:3]) == {"easy": 2, "pair": 1}
    assert all(each.brief.endswith("Mind the step.") and each.split == "test" for each in episodes)
    assert all((each.level, each.reward) == (1, 1) for each in episodes if each.part == "easy")
    assert all({"kind03", "kind04"} <= set(each.kinds) and each.reward < 1 for each in episodes if each.part == "pair")


def test_the_command_line_narrows_the_levels_and_overrides_the_rest(write, tmp_path):
    netarena(
        "eval", write(SUITE), "--agent", "oracle", "--level", 3, "--split", "train", "--episodes", 5, "--out", tmp_path
    )
    assert [(each.part, each.level, each.split) for each in read_episodes(tmp_path)] == [("pair", 3, "train")] * 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_how_the_file_was_saved_changes_nothing(write, encoding, newline):
    assert load_suite(write(SUITE.replace("\n", newline).encode(encoding))) == load_suite(write(SUITE))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("episodes", "epsiodes", "'epsiodes'.*did you mean 'episodes'"),
        ("episodes = 12", 'episodes = "many"', "episodes='many'"),
        ("episodes = 12", "episodes = 12\nepisodes = 3", "not valid TOML.*line 4"),
        ("episodes = 12", "format_version = 2", "format_version=2"),
        ("episodes = 12", "level = 2", "'level' is an option.*under 'options'"),
        (f'env = "{TOY}"', 'env = "ruoting"', "'ruoting'.*routing"),
        (f'env = "{TOY}"', "", "'env' is missing"),
        ("[options]", "[option]", "'option'.*did you mean 'options'"),
        ("max_steps", "max_step", "'max_step'.*did you mean 'max_steps'"),
        ("notes.txt", "ntoes.txt", "notes='ntoes.txt'.*no file or folder /.*/ntoes.txt"),
        ("weight", "wieght", "part 'easy'.*'wieght'.*did you mean 'weight'"),
        ("weight = 2", "weight = 0", "part 'easy'.*weight=0"),
        ("latency", "latnecy", "part 'easy'.*'latnecy'.*did you mean 'latency'"),
        ('"pair"', '"easy"', "same name"),
        ('"kind05"', '"knid05"', "part 'pair'.*'knid05'.*did you mean 'kind05'"),
        ('require = ["kind03"', 'require = ["knid03"', "part 'pair'.*'knid03'"),
        ("[2, 3]", "[2, 4]", r"part 'pair'.*level=\[2, 4\]"),
        ("[2, 3]", "1", "part 'pair'.*no task has kind03 and kind04 together"),
        ("[2, 3]", '2\nsplit = "tset"', "split='tset'"),
    ],
)
def test_a_mistake_is_named_with_its_file(write, right, wrong, message):
    with pytest.raises(ValueError, match=rf"mine\.toml: .*{message}"):
        load_suite(write(SUITE.replace(right, wrong)))


def test_a_misspelt_target_is_named(write, tmp_path):
    path = write(SUITE)
    for target, hint in [
        (path.with_name("mnie.toml"), path),
        ("routing-papr", "routing-paper"),
        ("ruoting", "routing"),
    ]:
        error = netarena("eval", target, "--agent", "oracle", "--out", tmp_path).error
        assert f"'{target}' (did you mean '{hint}'?)" in error
    assert (
        "line 1 is not UTF-8"
        in netarena("eval", write(SUITE.encode("cp1252")), "--agent", "noop", "--out", tmp_path).error
    )


@given(place=st.integers(0, len(SUITE)), length=st.integers(0, 12), junk=st.text('[]{}="\n.,a1', max_size=4))
def test_no_damage_gives_anything_but_a_message(write, place, length, junk):
    try:
        assert load_suite(write(SUITE[:place] + junk + SUITE[place + length :])).parts
    except ValueError as error:
        assert "mine.toml" in str(error) and "pydantic" not in str(error)


def test_a_pipe_or_a_link_to_itself_is_no_file_for_a_run(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for name, message in [("pipe", "cannot use a pipe"), ("loop", "there is no file")]:
        with pytest.raises(ValueError, match=message):
            load_suite(TOY, {"notes": tmp_path / name})


@pytest.mark.parametrize("name", shipped_suites())
def test_a_shipped_suite_is_the_one_in_the_repository(name):
    assert shipped_suites()[name].read_text() == (ROOT / "envs" / f"{name}.toml").read_text()
    if name.endswith("-paper"):
        assert {part.options["max_steps"] for part in load_suite(name).parts} == {10}


@pytest.mark.parametrize("name", soak_except(shipped_suites(), "incidents"))  # `tests/release` plays the others.
def test_the_oracle_solves_a_task_of_each_part_of_each_shipped_suite(name, tmp_path):
    parts = load_suite(name).parts
    summary = evaluate(name, "oracle", out=tmp_path, episodes=sum(part.weight for part in parts), workers=1)
    assert summary["safe_success_rate"] == 1 and set(summary["by_part"]) == {part.name for part in parts if part.name}


def test_full_keeps_its_environments_and_incidents_has_the_rest():
    full, incidents = ([short_name(part.env) for part in load_suite(name).parts] for name in ("full", "incidents"))
    assert full == ["routing", "k8s", "capacity", "dynamic-routing", "buildout"]
    assert set(incidents) == {entry.name for entry in ENVIRONMENTS}.difference(full)


def test_the_wheel_holds_the_suites_and_the_reports_template(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        for path in (ROOT / "envs").glob("*.toml"):
            assert wheel.read(f"netarena_gym/evaluation/suites/{path.name}") == path.read_bytes()
        assert "netarena_gym/evaluation/report/viewer.js" in wheel.namelist()
