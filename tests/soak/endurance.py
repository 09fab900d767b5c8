"""Many mixed episodes, while the emulators' processes are killed at random. It needs a PID namespace of its own.

    endurance.py EPISODES REPORT [ENV...]

The next episode is always of the environment that has had the least time. A slow one at the end can tip that balance,
so more than EPISODES are played if need be. Of three workers, one is spared, since a kill would also clear away
whatever the worker had leaked.
"""

import contextlib
import gc
import json
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from netarena_gym.agents.scripted import Noisy, _near_misses
from netarena_gym.envs.registry import ENVIRONMENTS, make
from netarena_gym.evaluation import Episode, Job
from netarena_gym.evaluation.pool import Pool
from tests.soak.census import holdings
from tests.support.processes import command_line, descendants, living, survivors

ROUNDS, EPISODES_AN_EXTRA_ROUND = 10, 100
MOST_TIME_OVER_LEAST, FEWEST_SLOPPY = 1.1, 10
BOTCHED_SHARE, SLOPPY_SHARE = 0.15, 0.25
SMALL = {("capacity", 1): {"scale": 300}}
LEVELS = {1: 8, 2: 1, 3: 1}
EPISODES_A_KILL, SLOPPY_EPISODES_A_REPLAY = 40, 10
SHARE_OF_KILLS_AT_WORK = 0.8
ATTEMPTS = 50  # A slow episode outlasts the pause between two kills, and so is hit again and again.
KILLS_A_CONTROL_PLANE = 60  # It takes seconds to start again.
TASKS_THAT_FILL_THE_CACHES = 300
CONTROL_PLANE = ("supervisor.py", "/etcd ", "/kube-apiserver ")
KUBERNETES = {"k8s", "k8s-incident"}
DAEMONS = ("/frr/", "/coredns/")


class Witnessed(Noisy):
    """It notes which tasks it means to botch, so the outcome is known. In others it is sloppy, and notes None."""

    def __init__(self):
        super().__init__(BOTCHED_SHARE)
        self.botches = {}

    def script(self, env, rng):
        if rng.random() < SLOPPY_SHARE:
            self.botches[env.task.id] = None
            return sloppy(env, rng)
        state = rng.getstate()
        self.botches[env.task.id] = rng.random() < BOTCHED_SHARE
        rng.setstate(state)
        return super().script(env, rng)


def sloppy(env, rng):
    """The oracle's actions, of which any may be left out, repeated, cut short, or have a wrong name or address."""
    names, task = [vertex.name for vertex in env.diagram().vertices], env.task.model_dump_json()
    for action in env.solution():
        slip = rng.choice(_near_misses(action, names, task) or [action])
        cut = action[: rng.randrange(len(action))]
        yield from rng.choice([[action], [action], [], [action, action], [cut, action], [slip], [slip, action]])


def score(episode):
    turns = [(turn.action, turn.reward_terms, turn.violations) for turn in episode.turns]
    return hash(repr([episode.task_id, episode.is_success, episode.is_safe, turns]))


def is_even(seconds):
    return max(seconds.values()) < MOST_TIME_OVER_LEAST * min(seconds.values())


def is_daemon(pid):
    return any(part in command_line(pid) for part in DAEMONS)


def is_control_plane(pid):
    return any(mark in command_line(pid) for mark in CONTROL_PLANE)


def at_work(pids):
    """The first of them that use the CPU. Most wait, and most that can go wrong does so in one that does not."""

    def times():
        return {pid: Path(f"/proc/{pid}/schedstat").read_text() for pid in pids}

    with contextlib.suppress(OSError):
        before = times()
        for _ in range(200):
            time.sleep(0.005)
            if busy := {pid for pid, now in times().items() if now != before[pid]}:
                return busy
    return pids


class Soak:
    def __init__(self, episodes, names):
        self.rng, self.agent = random.Random(0), Witnessed()
        self.names, self.episodes = names, episodes
        self.pools = [Pool(self.agent, 1) for _ in range(3)]
        self.spared = set()
        self.kills, self.played, self.sloppy, self.seconds = Counter(), Counter(), Counter(), Counter()
        self.failures, self.wrong, self.disturbed, self.samples = [], [], [], []
        self.lock = threading.Lock()
        # An episode that loses the control plane closes its worker, so a spared one holds this against the killer.
        self.control_plane = threading.Lock()
        self.due = threading.Semaphore(0)

    def run(self):
        self.fill_the_pod_pools()
        self.fill_the_caches()
        self.settle(self.pools[0])
        self.spared = {pid for pid, parent in living().items() if parent == os.getpid()}
        for number in range(ROUNDS):
            self.round(range(number * self.episodes // ROUNDS, (number + 1) * self.episodes // ROUNDS))
            self.sample()
        for first in range(self.episodes, 2 * self.episodes, EPISODES_AN_EXTRA_ROUND):
            if is_even(self.seconds) and min(self.sloppy[name] for name in self.names) >= FEWEST_SLOPPY:
                break
            self.round(range(first, first + EPISODES_AN_EXTRA_ROUND))
        replays = self.replay()
        for pool in self.pools:
            pool.close()
        left = survivors(descendants(1) - {os.getpid()}, timeout=30)
        return {
            "played": self.played,
            "sloppy": self.sloppy,
            "seconds": self.seconds,
            "kills": self.kills,
            "failed_attempts": len(self.failures),
            "causes": Counter(message[:90] for message in self.failures),
            "replayed": replays,
            "wrong": self.wrong,
            "samples": self.samples,
            "left": list(map(command_line, left)),
        }

    def round(self, indexes):
        def job(index):
            name = min(self.names, key=self.seconds.__getitem__)
            (level,) = random.Random(index).choices([*LEVELS], LEVELS.values())
            return Job(name, index, {"level": level, **SMALL.get((name, level), {})}, index)

        jobs = map(job, indexes)
        over = threading.Event()
        with ThreadPoolExecutor(4) as threads:
            killer = threads.submit(self.keep_killing, over)
            try:
                list(threads.map(lambda pool: self.work(pool, jobs), self.pools))
            finally:
                over.set()
            killer.result()

    def work(self, pool, jobs):
        seen = self.kills.total()
        for job in jobs:
            with self.control_plane if pool is self.pools[0] and job.env in KUBERNETES else contextlib.nullcontext():
                started, kills = time.monotonic(), self.kills.total()
                *failures, episode = pool.play([job], attempts=ATTEMPTS)
            assert isinstance(episode, Episode), (failures, episode)
            with self.lock:
                # A kill costs one attempt. So may an earlier one, of a worker that was idle.
                if len(failures) > self.kills.total() - kills + 1:
                    self.note(f"{job} failed more often than anything was killed: {failures}")
                self.played[job.env] += 1
                self.seconds[job.env] += time.monotonic() - started
                self.failures += [failure.message for failure in failures]
                is_sloppy = self.check(job, episode)
                self.sloppy[job.env] += is_sloppy
                if self.kills.total() != seen or (is_sloppy and self.sloppy[job.env] % SLOPPY_EPISODES_A_REPLAY == 1):
                    self.disturbed.append((job, score(episode)))
                seen = self.kills.total()
                if self.played.total() % EPISODES_A_KILL == 0:
                    self.due.release()

    def check(self, job, episode):
        """Note a wrong score, and return whether the agent was sloppy."""
        solved = episode.is_success and episode.is_safe
        reads = sum(effect.commands for turn in episode.turns for effect in turn.effects if effect.only_reads)
        cost = episode.commands - 0.8 * reads * episode.is_strict
        due = 1 - 0.25 * cost / (cost + 20)
        if (botches := self.agent.botches.pop(episode.task_id)) is None:
            is_wrong = episode.reward > due + 1e-9  # Nothing earns more than a safe success with as many commands.
        else:
            is_wrong = solved == botches or (solved and abs(episode.reward - due) > 1e-9)
        if is_wrong:
            self.note(f"{job}: {episode.reward}, after {episode.turns[-1].observation[:300]!r}")
        return botches is None

    def note(self, wrong):
        self.wrong.append(wrong)
        print(wrong, flush=True)

    def keep_killing(self, over):
        rng = random.Random(self.rng.random())
        while not over.is_set():
            if self.due.acquire(timeout=0.2) and not over.wait(rng.random()):
                self.kill_one(rng)

    def kill_one(self, rng):
        """An agent's own commands are left alone: a command that was killed is a command that failed."""
        if self.kills.total() % KILLS_A_CONTROL_PLANE == KILLS_A_CONTROL_PLANE // 4 and KUBERNETES & {*self.names}:
            with self.control_plane:
                plane = set(filter(is_control_plane, living()))
                self.kill_among({"control plane": plane}, rng)
                assert not survivors(plane, timeout=30), "part of the control plane has outlived the rest"
            return
        parents = living()
        keepers = {pid for pid in parents if parents[pid] == os.getpid() and "boot.py" in command_line(pid)}
        keepers -= self.spared
        workers = {pid for pid in parents if parents[pid] in keepers}
        if rng.random() < SHARE_OF_KILLS_AT_WORK:
            workers = at_work(workers)
        daemons = {pid for pid in parents if parents[pid] in workers and is_daemon(pid)}
        self.kill_among({"supervisor": {parents[pid] for pid in workers}, "worker": workers, "daemon": daemons}, rng)

    def kill_among(self, groups, rng):
        if kinds := [kind for kind, pids in groups.items() if pids]:
            kind = rng.choice(kinds)
            victim = rng.choice(sorted(groups[kind]))
            with self.lock, contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
                self.kills[kind] += 1

    def fill_the_pod_pools(self):
        """A Kubernetes worker keeps the namespaces of its largest task so far, which would look like a leak."""
        for name in KUBERNETES & {*self.names}:
            (episode,) = self.pools[0].play([Job(name, 0, {"level": 1, "services": 60})], attempts=1)
            assert isinstance(episode, Episode), episode

    def fill_the_caches(self):
        """The generators' caches are bounded, but take hundreds of tasks to fill, which would look like a leak."""
        for name in self.names:
            with make(name) as env:
                for seed in range(TASKS_THAT_FILL_THE_CACHES):
                    env.unwrapped.generate(2**41 + seed, {"level": 1, **SMALL.get((name, 1), {})})

    def settle(self, pool):
        """The same last task in every environment, so that samples can be compared."""
        for name in self.names:
            *_, episode = pool.play([Job(name, 2**40, {"level": 1})], attempts=3)
            assert isinstance(episode, Episode), episode

    def sample(self):
        for pool in self.pools:
            self.settle(pool)
        gc.collect()
        time.sleep(1)  # Idle workers refill their stocks.
        everything = descendants(1)
        assert self.spared <= everything, "a spared worker has ended, so its leaks would not be seen"
        plane = set(filter(is_control_plane, everything))
        spared = {pid for supervisor in self.spared for pid in (supervisor, *descendants(supervisor))} & everything
        groups = {"evaluator": {os.getpid()}, "spared": spared, "control plane": plane}
        groups["killed"] = everything.difference(*groups.values())
        self.samples.append({name: holdings(pids) for name, pids in groups.items()})
        zombies = len(list(Path("/proc").glob("[0-9]*"))) - len(living())
        self.samples[-1]["evaluator"]["zombies"] = zombies
        print(self.played.total(), f"episodes, {len(self.wrong)} wrong:", self.samples[-1], flush=True)

    def replay(self):
        """Each episode that a kill fell in, or just before, is played again in peace. So are some sloppy ones."""
        for job, earlier in self.disturbed:
            (episode,) = self.pools[0].play([job], attempts=1)
            if score(episode) != earlier:
                self.note(f"{job} went otherwise when undisturbed")
        return len(self.disturbed)


if __name__ == "__main__":
    assert os.getppid() == 1, "this counts and kills processes, so it must be alone in its PID namespace"
    soak = Soak(int(sys.argv[1]), sys.argv[3:] or [entry.name for entry in ENVIRONMENTS])
    Path(sys.argv[2]).write_text(json.dumps(soak.run()))
