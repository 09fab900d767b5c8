"""Finding the processes that a test has started, to show that none is left."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path


def living():
    """Each process that is not a zombie, with its parent."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    return parents


def descendants(pid=None):
    parents = living()
    found, generation = set(), {pid or os.getpid()}
    while generation:
        generation = {child for child, parent in parents.items() if parent in generation}
        found |= generation
    return found


def survivors(pids, timeout=10.0):
    """Those of `pids` that still run after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while (alive := set(pids) & set(living())) and time.monotonic() < deadline:
        time.sleep(0.02)
    return alive


@contextlib.contextmanager
def every_core_busy():
    spin = "import time\nend = time.time() + 600\nwhile time.time() < end: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in list(os.sched_getaffinity(0))[:8]]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def command_line(pid):
    """Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
    except OSError:
        return ""
