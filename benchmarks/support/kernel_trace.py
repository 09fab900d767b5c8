"""A `perf` trace of the scheduler and of kernel locks, which shows why a core is idle. Recording one needs root."""

import collections
import contextlib
import re
import signal
import subprocess
import tempfile
from typing import NamedTuple

EVENTS = (
    "sched:sched_switch",
    "sched:sched_wakeup",
    "sched:sched_wakeup_new",
    "sched:sched_migrate_task",
    "lock:contention_begin/call-graph=fp/",
    "lock:contention_end",
)
LINE = re.compile(r"^(.*?) +(-?\d+) +\[(\d+)\] +([\d.]+): +\w+:(\w+)\S* (.*)((?:\n\t.*)*)", re.MULTILINE)
LOCKING = re.compile(r"mutex|rwsem|spin_lock|rwlock|_lock_slowpath|^down_|^_raw_|contention")


class Event(NamedTuple):
    program: str
    thread: int
    core: int
    seconds: float
    name: str
    fields: dict[str, str]
    stack: list[str]


@contextlib.contextmanager
def tracing():
    """Give a list, which holds the events of all cores once the block has ended."""
    events = []
    with tempfile.TemporaryDirectory() as folder:
        command = ["perf", "record", "--quiet", "--all-cpus", "--mmap-pages=16M", "--event", ",".join(EVENTS)]
        with subprocess.Popen(command, cwd=folder) as perf:
            try:
                yield events
            finally:
                perf.send_signal(signal.SIGINT)
        command = ["perf", "script", "--input=perf.data", "--fields", "trace:comm,tid,cpu,time,event,trace,ip,sym"]
        text = subprocess.check_output(command, cwd=folder, text=True, errors="replace")
    for program, thread, core, seconds, name, details, stack in LINE.findall(text):
        fields = dict(re.findall(r"(\w+)=(\S+)", details), first=details.split()[0])
        events.append(Event(program.strip(), int(thread), int(core), float(seconds), name, fields, stack.split()[1::2]))


def idle_cores(events):
    """The mean number of idle cores: while a thread is queued on a busy one, and while there is nothing to run."""
    running, queued, stranded, unneeded = {}, {}, 0.0, 0.0
    last = events[0].seconds
    for event in events:
        idle = sum(not thread for thread in running.values())
        waiting = min(idle, sum(bool(running.get(core)) for core in queued.values()))
        stranded += waiting * (event.seconds - last)
        unneeded += (idle - waiting) * (event.seconds - last)
        last, fields = event.seconds, event.fields
        if event.name == "sched_switch":
            running[event.core] = int(fields["next_pid"])
            queued.pop(fields["next_pid"], None)
            queued.pop(fields["prev_pid"], None)
            if fields["prev_state"].startswith("R") and int(fields["prev_pid"]):
                queued[fields["prev_pid"]] = event.core
        elif event.name == "sched_migrate_task" and fields["pid"] in queued:
            queued[fields["pid"]] = int(fields["dest_cpu"])
        elif event.name.startswith("sched_wakeup") and int(fields["pid"]) not in running.values():
            queued[fields["pid"]] = int(fields["target_cpu"])
    return stranded / (last - events[0].seconds), unneeded / (last - events[0].seconds)


def lock_waits(events):
    """The mean number of threads that spin or sleep on each kernel lock, by the function that waits longest for it.

    The kernel's own background threads are left out, since they are no worker's.
    """
    begun, waits = {}, collections.defaultdict(collections.Counter)
    for event in events:
        key = event.thread, event.fields["first"]
        if event.name == "contention_begin" and not event.program.startswith("kworker"):
            begun.setdefault(key, event)  # A mutex begins again when it turns from spinning to sleeping.
        elif event.name == "contention_end" and (first := begun.pop(key, None)):
            caller = next((frame for frame in first.stack if not LOCKING.search(frame)), "unknown")
            waits[key[1]][caller] += (event.seconds - first.seconds) / (events[-1].seconds - events[0].seconds)
    named = collections.Counter()
    for callers in waits.values():
        named[callers.most_common(1)[0][0]] += callers.total()
    return named
