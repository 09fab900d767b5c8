"""Whatever happens to a run, the same command ends with the same episodes."""

import json
import random
import re
import resource
import signal
import subprocess
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym import EmulatorError
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.evaluation import evaluate, read_episodes
from netarena_gym.evaluation.folder import RunFolder
from tests.support.processes import descendants, survivors
from tests.support.runs import NETARENA, netarena, substance
from tests.support.toy_env import TOY, ToyWorld, lamplighter

NOISY = "noisy:0.4"


def toy_run(out, **changes):
    return evaluate(**{"target": TOY, "agent": NOISY, "episodes": 6, "options": {"max_steps": 5}, **changes}, out=out)


def lines_in(run):
    path = run / "episodes.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_lines(process, run, count):
    while lines_in(run) < count and process.poll() is None:
        time.sleep(0.005)


def kill_and_resume(env, episodes, kills, folder):
    command = ["eval", env, "--agent", NOISY, "--episodes", str(episodes), "--repeats", "2", "-o", "max_steps=8"]
    assert not netarena(*command, "--workers", 1, "--out", folder / "unbroken").error
    rng, run, killed = random.Random(0), folder / "broken", 0
    for _ in range(kills):
        workers = str(rng.randint(1, 3))
        with subprocess.Popen(
            [*NETARENA, *command, "--workers", workers, "--out", run], stdout=subprocess.DEVNULL
        ) as process:
            wait_for_lines(process, run, lines_in(run) + rng.randint(1, episodes // kills))
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
        killed += process.returncode == -signal.SIGKILL and lines_in(run) < 2 * episodes
    assert killed >= kills - 1
    assert not netarena(*command, "--workers", 3, "--out", run).error
    assert substance(run) == substance(folder / "unbroken") and lines_in(run) == 2 * episodes
    summaries = [json.loads((each / "summary.json").read_text()) for each in (run, folder / "unbroken")]
    assert {**summaries[0], "latency": 0} == {**summaries[1], "latency": 0}


def test_a_run_killed_at_random_moments_ends_like_an_unbroken_one(tmp_path):
    kill_and_resume("capacity", 24, 4, tmp_path)


@pytest.mark.soak
@pytest.mark.parametrize("env", [entry.name for entry in ENVIRONMENTS])
def test_so_does_one_on_every_environment(env, tmp_path):
    kill_and_resume(env, 32, 8, tmp_path)


@pytest.mark.parametrize("agent", [NOISY, "random"])
def test_the_number_of_workers_changes_nothing(tmp_path, agent):
    for workers in (1, 7):
        toy_run(tmp_path / str(workers), agent=agent, episodes=40, repeats=2, workers=workers)
    assert substance(tmp_path / "1") == substance(tmp_path / "7")


def test_ctrl_c_leaves_a_report_and_no_process(tmp_path):
    command = [
        *NETARENA,
        "eval",
        "routing",
        "--agent",
        "oracle",
        "--episodes",
        "500",
        "--level",
        "1",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as process:
        wait_for_lines(process, tmp_path, 2)
        started = descendants(process.pid)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert process.returncode == 130 and started and not survivors(started)
    assert summary["unscored"] == 500 - summary["episodes"] and summary["episodes"] == lines_in(tmp_path)


def test_an_episode_that_was_stored_just_before_ctrl_c_is_in_the_summary(tmp_path, monkeypatch):
    append = RunFolder.append

    def append_and_interrupt(folder, record):
        append(folder, record)
        raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "append", append_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        toy_run(tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["episodes"] == lines_in(tmp_path) == 1


def test_a_write_that_fails_halfway_loses_nothing(tmp_path):
    """A limit on a file's size does what a full disk does: part of the line is written, and then an error comes."""
    command = ["eval", "capacity", "--agent", "oracle", "--episodes", "12", "--out"]
    limited = subprocess.run(
        [*NETARENA, *command, tmp_path / "run"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, resource.RLIM_INFINITY)),
        capture_output=True,
        text=True,
    )
    assert limited.returncode == 1 and "Traceback" not in limited.stderr
    assert "cannot write" in limited.stderr and "episodes.jsonl" in limited.stderr
    written = (tmp_path / "run" / "episodes.jsonl").read_bytes()
    *whole, cut = written.split(b"\n")
    assert whole and cut
    assert not netarena(*command, tmp_path / "run").error and not netarena(*command, tmp_path / "unbroken").error
    assert substance(tmp_path / "run") == substance(tmp_path / "unbroken")
    assert set(whole) < set((tmp_path / "run" / "episodes.jsonl").read_bytes().split(b"\n"))


@settings(max_examples=25)
@given(share=st.floats(0, 1), tail=st.sampled_from([b"", b"\n", b"\0" * 99]))
def test_a_file_cut_anywhere_resumes(tmp_path_factory, share, tail):
    run = tmp_path_factory.mktemp("run")
    toy_run(run)
    expected, whole = substance(run), (run / "episodes.jsonl").read_bytes()
    kept = whole[: int(share * (len(whole) - 1))]
    (run / "episodes.jsonl").write_bytes(kept + tail)
    toy_run(run)
    assert substance(run) == expected
    assert (run / "episodes.jsonl").read_bytes().startswith(kept[: kept.rfind(b"\n") + 1])


def test_a_finished_run_plays_nothing_again_and_may_grow(tmp_path):
    calls = []

    def agent(messages):
        calls.extend(messages[:1] if len(messages) == 1 else [])
        return lamplighter(messages)

    for episodes, repeats, played in [(4, 1, 4), (4, 1, 4), (6, 1, 6), (6, 2, 12)]:
        assert toy_run(tmp_path, agent=agent, episodes=episodes, repeats=repeats)["episodes"] == len(calls) == played


def test_a_doubled_line_counts_once_and_a_damaged_one_is_named(tmp_path):
    toy_run(tmp_path)
    path = tmp_path / "episodes.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines, lines[2]]))
    assert toy_run(tmp_path)["episodes"] == lines_in(tmp_path) == 6
    for damage, message in [
        (lines[1][:50] + "\n", "line 2, is damaged"),
        (lines[1].replace(":1,", ":2,", 1), "format_version 2"),
    ]:
        path.write_text(damaged := "".join([lines[0], damage, *lines[2:]]))
        with pytest.raises(ValueError, match=message):
            toy_run(tmp_path)
        assert path.read_text() == damaged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": "oracle"}, 'agent.name is "noisy:0.4" there and "oracle" here'),
        ({"options": {"max_steps": 5, "level": 1}}, r"level is not set there and \[1\] here"),
        ({"options": {"max_steps": 5, "split": "train"}}, "split"),
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"episodes": 5}, "episodes is 6 or more there and 5 here"),
        ({"target": "capacity"}, "env is"),
    ],
)
def test_another_configuration_is_refused_and_changes_nothing(tmp_path, change, message):
    toy_run(tmp_path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=f"different configuration.*{message}"):
        toy_run(tmp_path, **change)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_so_is_the_same_one_after_its_input_file_has_changed(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("one")
    toy_run(tmp_path / "run", options={"notes": notes})
    notes.write_text("two")
    with pytest.raises(ValueError, match="an input file or the environment's code has changed"):
        toy_run(tmp_path / "run", options={"notes": notes}, episodes=9)
    notes.write_text("one")
    assert toy_run(tmp_path / "run", options={"notes": notes})["episodes"] == 6


def test_a_second_writer_is_refused_while_a_reader_sees_each_episode_at_once(tmp_path):
    seen = []

    def progress(done, planned, result):
        seen.append(len(list(read_episodes(tmp_path))))
        if done == 3:
            command = [*NETARENA, "eval", "capacity", "--agent", "noop", "--out", tmp_path]
            assert "another run is writing" in subprocess.run(command, capture_output=True, text=True).stderr

    toy_run(tmp_path, progress=progress)
    assert seen == list(range(7))


def test_an_emulator_failure_is_counted_apart_and_its_episode_played_again(tmp_path, monkeypatch):
    toy_run(tmp_path / "unbroken")
    monkeypatch.setattr(ToyWorld, "deaths_to_come", 1)
    summary = toy_run(tmp_path / "run", workers=1)
    assert summary["errors"] == {"emulator": 1, "endpoint": 0} and summary["unscored"] == 0
    assert substance(tmp_path / "run") == substance(tmp_path / "unbroken")


def test_an_emulator_that_always_fails_scores_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(ToyWorld, "deaths_to_come", 1000)
    summary = toy_run(tmp_path, episodes=2)
    assert (summary["episodes"], summary["unscored"], summary["success_rate"]) == (0, 2, None)
    with pytest.raises(EmulatorError, match=r"in a row.*the fuse has blown"):
        toy_run(tmp_path, episodes=100)


def test_a_run_leaves_no_thread_and_no_process(tmp_path):
    processes, threads = descendants(), set(threading.enumerate())
    evaluate("routing", "oracle", out=tmp_path, episodes=3, workers=3, options={"level": 1})
    assert not survivors(descendants() - processes) and set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--episodes", 0], "episodes=0"),
        (["--repeats", -1], "repeats=-1"),
        (["--workers", 0], "workers must be from 1"),
        (["--level", 4], "level=.*4.*1, 2, 3"),
        (["--split", "dev"], "split='dev'"),
        (["--seed", -1], "seed=-1"),
        (["-o", "lambs=5"], "'lambs'.*did you mean 'lamps'"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_written(tmp_path, arguments, message):
    assert re.search(message, netarena("eval", TOY, "--agent", "oracle", "--out", tmp_path / "run", *arguments).error)
    assert not (tmp_path / "run").exists()
