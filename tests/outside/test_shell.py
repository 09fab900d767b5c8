"""`netarena episode`, called in this process, with real hosts."""

import contextlib
import fcntl
import gc
import io
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from unittest import mock

import pytest

from netarena_gym.core.limits import ACTION_BYTES
from netarena_gym.evaluation import read_episodes
from tests.outside.plugin import LAMPS, TICKET
from tests.outside.support import host_of, modes, summary
from tests.support.processes import survivors
from tests.support.runs import netarena


def episode(*arguments, typed=b""):
    with mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed))):
        return netarena("episode", *arguments)


def start(out, *flags, env=LAMPS):
    started = episode("start", env, "--level", 1, "--out", out, "--quiet", *flags)
    assert not started.error
    return started.out.strip()


def test_a_whole_episode(out, private, capfd):
    shown = episode("start", TICKET, "--out", out).out
    name = shown.split()[1]
    assert "lamps, " in shown and f"netarena episode run {name} " in shown and episode("task", name).out == shown
    files = [private, *(path for path in private.iterdir() if not path.is_symlink())]
    assert sorted(stat.S_IMODE(path.stat().st_mode) for path in files) == [0o600, 0o600, 0o700]

    assert episode("run", name, typed=b"say two\r\nlines \xc3\xa9\n").out == "two\nlines \xe9\n\nReplies left: 19.\n"
    assert episode("run", name, "-", typed="say wide".encode("utf-16")).out == "wide\n\nReplies left: 18.\n"
    assert episode("run", name, "--", "say -h \x1b[2J").out.startswith("-h \\x1b[2J\n")
    assert "longer than 64 KiB" in episode("run", name, typed=b"say " + b"x" * 8 * ACTION_BYTES).out
    assert "not valid Unicode" in episode("run", name, "say \udcff").out

    # None of these is a step.
    assert "put the text in quotes" in episode("run", name, "say", "-h").error
    assert "nothing to run" in episode("run", name).error
    assert "Example: " in episode("finish", name, "-h").out
    for request in (b"", b"nonsense\n", b'["run", 1]\n', b'["detach"]\n', b'["snapshot"]\n'):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(private / f"{name}.socket"))
            connection.sendall(request)
    assert episode("status", out).out == "Episodes: 0 scored, 0 with no score, 1 open.\n"

    assert episode("finish", name, "-", typed=b'{\n"causes": []}\n') == ("Noted.\n\nThe episode is over.\n", "")
    assert episode("finish", name) == ("The episode is over.\n", "")
    assert episode("run", name, "look") == episode("task", name) == ("", "netarena: The episode is over.")
    (stored,) = read_episodes(out)
    assert len(stored.turns) == 6 and stored.turns[-1].action == 'finish {\n"causes": []}'
    assert "secret" not in "".join(capfd.readouterr())


def test_an_episode_outlives_a_reader_that_closes_the_pipe(out):
    closed = mock.patch("netarena_gym.cli.episode_calls.print_task", side_effect=BrokenPipeError)
    with closed as printing, contextlib.suppress(BrokenPipeError, SystemExit):
        episode("start", TICKET, "--out", out)
    name = printing.call_args.args[0]
    printing.reset_mock(side_effect=True)
    gc.collect()  # As the end of the process would, this closes its connection.
    assert episode("run", name, "say here").out.startswith("here\n")
    episode("finish", name)


def test_a_step_loads_none_of_the_libraries_that_are_slow_to_import():
    result = subprocess.run(
        ["netarena", "episode", "run", "0123abcd", "look"],
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()}
    assert "there is no episode" in result.stderr and "netarena_gym.serving.outside.client" in loaded
    assert not loaded & {"typer", "rich", "pydantic", "scipy", "networkx"}


def test_an_idle_episode_ends_by_itself(out):
    name = start(out, "--idle-seconds", 0.2)
    while "1 open" in episode("status", out).out:
        time.sleep(0.05)
    assert modes(out) == {"abandoned": 1}
    assert "abandoned: no call came for 0.2 seconds" in episode("run", name, "look").error


@pytest.mark.soak
def test_calls_keep_an_episode_open_and_its_end_leaves_no_process(out):
    name = start(out, "--idle-seconds", 3)
    host = host_of(out)
    for _ in range(10):
        assert episode("run", name, "say slowly").out.startswith("slowly\n")
    assert not survivors([host], timeout=60) and modes(out) == {"abandoned": 1}


@pytest.mark.parametrize(
    ("number", "then"),
    [
        (signal.SIGKILL, "run"),
        pytest.param(signal.SIGKILL, "status", marks=pytest.mark.soak),
        pytest.param(signal.SIGKILL, "start", marks=pytest.mark.soak),
        pytest.param(signal.SIGTERM, "nothing", marks=pytest.mark.soak),
    ],
)
def test_killing_the_host_does_not_erase_the_episode(number, then, out):
    name = start(out)
    episode("run", name, "look")
    os.kill(host := host_of(out), number)
    assert not survivors([host])
    for claim in out.glob(".open/*"):  # The host counts as gone before its last thread has let go of its files.
        with claim.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
    if then == "run":
        assert "Its process was killed" in episode("run", name, "look").error
    elif then == "status":
        assert episode("status", out).out.startswith("Episodes: 1 scored")
    elif then == "start":
        episode("finish", start(out))
    assert modes(out)["abandoned"] == 1 and len(next(read_episodes(out)).turns) == 1


@pytest.mark.soak
def test_many_shells_append_to_one_run(out):
    script = """
    id=$(netarena episode start "$0" --level 1 --out "$1" -q) &&
    netarena episode run "$id" "on $(netarena episode run "$id" look | head -1)"
    """
    shells = [subprocess.Popen(["sh", "-c", script, LAMPS, out]) for _ in range(12)]
    assert [shell.wait() for shell in shells] == [0] * 12
    assert sorted(each.seed for each in read_episodes(out)) == list(range(12))
    assert (summary(out)["episodes"], summary(out)["success_rate"]) == (12, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["start", "ruoting", "--out", "run"], "unknown environment 'ruoting'"),
        (["start", LAMPS, "--out", "run", "--idle-seconds", "nan"], "must be above 0"),
        (["start", LAMPS, "--out", "run", "--seed", -1], "--seed must be at least 0"),
        (["start", LAMPS, "--out", "run", "--owner", 2**22 + 1], "there is no process"),
        (["start", LAMPS, "--out", "run", "-o", "snapshot={}"], "takes no option 'snapshot'"),
        (["run", "r0: ip route"], "is no episode's ID"),
        (["run", "../../etc", "look"], "is no episode's ID"),
        (["finish", "0123abcd"], "there is no episode 0123abcd"),
        (["status", "run"], "holds no episode"),
    ],
)
def test_a_mistake_gets_a_clear_error(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in episode(*arguments).error and not list(tmp_path.iterdir())


def test_a_folder_that_others_can_enter_is_refused(private, tmp_path):
    private.mkdir()
    private.chmod(0o755)
    assert "mode 700" in episode("task", "0123abcd").error
    private.rmdir()
    private.symlink_to(tmp_path)
    assert "no link" in episode("task", "0123abcd").error
