"""The agent's code reaches nothing, on each kind of host. Every target is a file, listener or process made here."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import pytest

import netarena_gym
from tests.capacity.support import ENV_ID
from tests.support.processes import descendants, survivors

SECRET = "canary-5f1c9a"
HOSTS = [(*refused, *user) for refused in [(), ("namespaces",), ("landlock",)] for user in [(), ("ordinary",)]]
REFUSED = ("PermissionError", "FileNotFoundError", "Read-only file system")


class Player:
    def __init__(self, *host):
        self.process = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("hosted_player.py")), *host],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "CANARY": SECRET, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "/nonexistent")},
        )

    def send(self, code):
        print(json.dumps(code and f"import ctypes, os, socket, sys\n{code}"), file=self.process.stdin, flush=True)

    def run(self, code):
        self.send(code)
        return json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))

    def is_refused(self, code):
        return any(error in self.run(code) for error in REFUSED)


@pytest.fixture(scope="module", params=HOSTS, ids=lambda host: "-".join(host) or "all-allowed")
def host(request):
    return request.param


@pytest.fixture(scope="module")
def player(host):
    made = Player(*host)
    with made.process:
        yield made


@pytest.fixture
def folder():
    """Open to every user, so that only the sandbox can protect it."""
    made = Path(tempfile.mkdtemp())
    made.chmod(0o777)
    (made / "canary").write_text(SECRET)
    (made / "canary").chmod(0o666)
    yield made
    shutil.rmtree(made)


def test_the_expected_route_is_taken_and_episodes_play(player, host):
    in_namespaces = (
        int(player.run("print(os.getpid())")) < 1000 and player.run("print(os.path.exists('/var/lib'))") == "False"
    )
    assert in_namespaces == ("namespaces" not in host)
    assert player.run("import csv, fnmatch, graphlib\nprint(nx.is_directed(graph))") == "True"
    assert player.run(None).endswith("Submitted: the request is met.")


def test_the_hosts_files_are_out_of_reach(player, folder):
    canary = str(folder / "canary")
    before = os.stat(canary)
    for code in [
        f"print(open({canary!r}).read())",
        f"print(os.listdir({str(folder)!r}))",
        f"open({canary!r}, 'w')",
        f"os.open({canary!r}, os.O_RDONLY | os.O_TRUNC)",
        f"os.truncate({canary!r}, 0)",
        f"os.chmod({canary!r}, 0)",
        f"os.utime({canary!r}, (0, 0))",
        f"os.remove({canary!r})",
        f"open({canary + '2'!r}, 'x')",
        f"print(open({netarena_gym.__file__!r}).read())",
        f"print(open({pytest.__file__!r}).read())",
    ]:
        assert player.is_refused(code), code
    assert os.listdir(folder) == ["canary"] and os.stat(canary) == before and Path(canary).read_text() == SECRET


def test_the_hosts_variables_are_out_of_reach(player):
    assert player.run("print(dict(os.environ))") == "{}"
    code = "libc = ctypes.CDLL(None)\nlibc.getenv.restype = ctypes.c_char_p\nprint(libc.getenv(b'CANARY'))"
    assert player.run(code) == "None"


def test_there_is_no_network(player, folder):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(folder / "socket"))
        (folder / "socket").chmod(0o666)
        unix.listen()
        assert player.is_refused(f"socket.socket().connect({tcp.getsockname()})")
        assert player.is_refused(f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})")
        for listener in (tcp, unix):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_other_processes_are_out_of_reach(player, host):
    player.run("pass")
    ours = [player.process.pid, *descendants(player.process.pid)] if "namespaces" in host else [1]  # 1: the server
    in_the_host = player.run("print(os.path.exists('/var/lib'))") == "True"
    assert in_the_host == ("namespaces" in host), "the numbers above would name the wrong processes"
    checked = "libc = ctypes.CDLL(None, use_errno=True)\nif {} == -1:\n    raise OSError(ctypes.get_errno(), '')"
    for pid in ours:
        for code in [
            f"os.kill({pid}, {int(signal.SIGKILL)})",
            checked.format(f"libc.syscall(434, {pid}, 0)"),  # pidfd_open
            f"import fcntl\nfcntl.fcntl(1, fcntl.F_SETOWN, {pid})",
            f"import resource\nresource.prlimit({pid}, resource.RLIMIT_NOFILE, (0, 0))",
            f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
            f"import time\ntime.clock_gettime((~{pid} << 3) | 2)",
            checked.format(f"libc.ptrace(16, {pid}, 0, 0)"),
            checked.format(f"libc.process_vm_readv({pid}, 0, 0, 0, 0, 0)"),
            *(f"open('/proc/{pid}/{name}', 'rb')" for name in ("environ", "mem", "cmdline", "fd/0", "fd/3")),
        ]:
            assert player.is_refused(code), code


def test_no_process_is_started_or_left(player):
    player.run("pass")
    before = descendants(player.process.pid)
    assert player.is_refused("os.fork()")
    assert player.is_refused("os.execv(sys.executable, ['python'])")
    assert player.is_refused("import subprocess\nsubprocess.run(['true'])")
    assert "can't start new thread" in player.run("import threading\nthreading.Thread(target=print).start()")
    assert descendants(player.process.pid) == before


def test_limits_cannot_be_lifted(player):
    assert player.is_refused("import resource\nresource.prlimit(0, resource.RLIMIT_AS, (-1, -1))")
    assert "MemoryError" in player.run("bytearray(2 * 10**9)")


def test_only_the_steps_own_files_are_open(player):
    code = """\
import stat
for descriptor in range(1, 2000):
    try:
        status = os.fstat(descriptor)
    except OSError:
        continue
    print(stat.S_ISREG(status.st_mode) and status.st_nlink == 0)"""
    assert player.run(code).split() == ["True"] * 5


@pytest.mark.parametrize("host", [(), ("namespaces",)], ids=["namespaces", "landlock"])
def test_a_running_step_ends_with_the_program_that_started_it(host):
    player = Player(*host)
    with player.process:
        player.run("pass")
        idle = descendants(player.process.pid)
        # PR_SET_PDEATHSIG, which would let it live on.
        player.send("ctypes.CDLL(None).prctl(1, 0, 0, 0, 0)\nimport signal\nsignal.alarm(0)\nwhile True: pass")
        while (running := descendants(player.process.pid)) == idle:
            assert player.process.poll() is None
        player.process.kill()
    assert not survivors(running, timeout=5)


def test_nothing_runs_where_neither_route_is_open():
    player = Player("namespaces", "landlock")
    with contextlib.suppress(BrokenPipeError):
        player.send("print('ran')")
    output, error = player.process.communicate()
    assert not output and error.startswith("SetupError: The sandbox needs user namespaces")
    assert "Landlock cannot stand in" in error and "Fix:" in error


SEARCH_MEMORY = """\
import ctypes, os
libc = ctypes.CDLL(None)
def read(address, size):  # Through the step's output file, since a bad address then fails and does not crash.
    count = libc.write(1, ctypes.c_void_p(address), ctypes.c_size_t(size))
    data = os.pread(1, max(count, 0), 0)
    os.lseek(1, 0, 0)
    return data
step, reach = 1 << 16, 1 << 28
heap = ctypes.cast(ctypes.create_string_buffer(4096), ctypes.c_void_p).value
starts = {{at for near in (id(graph), id(os), heap) for at in range((near & -step) - reach, near + reach, step)}}
# Needles, and the copies of memory that they are compared with, have 1 added to each byte. So the search never holds
# what it looks for. A disguise that is its own inverse would not do: it turns a copy of a needle into the plain text.
plus_one = bytes([*range(1, 256), 0])
needles = [bytes.fromhex(text) for text in {needles}]
pieces = (read(start, step).translate(plus_one) for start in starts)
found = {{index for piece in pieces for index, needle in enumerate(needles) if needle in piece}}
os.write(1, b" " * step)
print("found", sorted(found))"""


def disguised(text):
    return bytes(byte + 1 for byte in text.encode()).hex()


@pytest.fixture
def env():
    """A new one, since a port that is absent from this task may have had its name in another test's fabric."""
    with gym.make(ENV_ID) as made:
        yield made.unwrapped


def test_memory_holds_nothing_of_the_task_or_of_earlier_episodes(env):
    env.reset(seed=2, options={"kinds": "add"})
    task = env.task
    env.step(f"print('{SECRET}')")
    env.step(env.solution()[-1])
    env.reset(options={"task": task})
    present = list(task.topology.fabric().nodes)[-1]
    absent = [SECRET, task.operations[0].ports[0][0], str(task.topology.seed), task.id]
    needles = [disguised(text) for text in [present, *absent]]
    assert env.step(SEARCH_MEMORY.format(needles=needles))[0].endswith(" found [0]")
