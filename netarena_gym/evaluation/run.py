"""Running an agent: `evaluate()` plays a suite into a folder, and `rollout()` plays jobs and stores nothing."""

import collections
import contextlib
import operator
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from netarena_gym.agents.base import Agent
from netarena_gym.agents.names import AgentLike, make_agent
from netarena_gym.core.episode import Episode, unwrap
from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.version import package_version
from netarena_gym.evaluation.folder import EPISODES, REPORT, SUMMARY, RunFolder, read_episodes
from netarena_gym.evaluation.frozen import FrozenSet, load_target
from netarena_gym.evaluation.pool import Environments, Failure, Job, Pool
from netarena_gym.evaluation.report.page import render_report
from netarena_gym.evaluation.spending import CostLimitError, Spending
from netarena_gym.evaluation.suite import Suite
from netarena_gym.evaluation.summary import Score, summary_of

Progress = Callable[[int, int, Episode | Failure | None], None]
"""Called with the episodes done, the episodes planned, and the latest result (`None` at the start)."""

_MAX_FAILURES_IN_A_ROW = 12


def evaluate(
    target: str | os.PathLike[str],
    agent: AgentLike,
    *,
    out: str | os.PathLike[str],
    episodes: int | None = None,
    repeats: int | None = None,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    workers: int | None = None,
    server: str | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
    max_cost: float | None = None,
) -> dict[str, Any]:
    """Play a suite, and write its episodes, its summary and its report to a folder. Called again, it resumes.

    Args:
        target: an environment, a shipped suite, a TOML file, or a run whose stored tasks are played again.
        agent: an agent, or whatever `make_agent()` takes.
        out: the run's folder.
        episodes: how many tasks. By default, the suite's number, or 100. It may be raised to extend a run.
        repeats: how often each task is played. It may be raised too.
        seed: the first task's seed.
        options: the environment's options, such as `level`. They override the suite's. `split` is `"test"` unless
            given.
        workers: how many episodes run at once. It has no bearing on the results, and nor have the next two.
        server: the address of a `netarena serve`, whose environments are played in place of local ones.
        ray: the address of a Ray cluster, over which the episodes are spread.
        progress: a function that is called with the episodes done, the episodes planned and the latest result, which is
            `None` at the start.
        max_cost: the run's cost in dollars from which no further episode is started. Those in progress are finished,
            and the summary counts the rest as `unscored`. A call with a higher limit resumes.

    Returns:
        The summary, as written to `summary.json`.
    """
    suite = load_target(target, options, server, out=out, episodes=episodes, repeats=repeats, seed=seed)
    player = make_agent(agent)
    spending = Spending(player, max_cost)
    planned = suite.episodes * suite.repeats
    with contextlib.closing(make_pool(player, workers, server, ray, planned)) as pool, RunFolder(out) as folder:
        configuration = {
            "package_version": package_version(),
            "agent": player.identity(),
            **suite.configuration(),
        }
        scores = _resumed_scores(folder, suite, configuration, server)
        folder.save_configuration(configuration)
        failed_before = {(failure.index, failure.repeat) for failure in folder.failures()}
        # Jobs that have failed before go last, or a few hopeless ones could stop the run before the rest are tried.
        jobs = sorted((job for job in suite.jobs() if job.key not in scores), key=lambda job: job.key in failed_before)
        spending.spent = sum(score.cost or 0.0 for score in scores.values())
        if jobs:
            for stale in (SUMMARY, REPORT):
                (folder.path / stale).unlink(missing_ok=True)
        if progress:
            progress(len(scores), planned, None)
        try:
            for episode in RunWriter(pool, folder, progress, spending).play(jobs, len(scores), planned):
                scores[episode.index, episode.repeat] = Score(episode)
        except CostLimitError:
            pass  # The summary tells: it has the cost, and the episodes that are left.
        except BaseException:
            pool.close()
            with contextlib.suppress(OSError, ValueError):  # The error that stopped the run is the one to report.
                # Read again, since Ctrl-C may have come between storing an episode and scoring it.
                scores = {(each.index, each.repeat): Score(each) for each in read_episodes(folder.path / EPISODES)}
                if scores:
                    write_results(folder, suite, configuration["agent"], scores.values())
            raise
        folder.sort_episodes()
        return write_results(folder, suite, configuration["agent"], scores.values())


def _resumed_scores(
    folder: RunFolder, suite: Suite, configuration: dict[str, Any], server: str | None
) -> dict[tuple[int, int], Score]:
    """Return the scores that a folder holds, by index and repeat. Raise if they are those of another run."""
    free = ["package_version", "episodes", "repeats"]
    if isinstance(suite, FrozenSet):
        folder.check(configuration, free=[*free, "source", "parts"])  # The source may have been moved or extended.
        episodes = suite.verified_episodes(folder)
    else:
        folder.check(configuration, free=free)
        episodes = verified_episodes(folder, server)
    scores = {(episode.index, episode.repeat): Score(episode) for episode in episodes}
    last = max(job.key for job in suite.jobs())
    for name, numbers, most in zip(["episodes", "repeats"], zip(*scores, strict=True), last, strict=False):
        if max(numbers) > most:
            raise folder.refusal([f"{name} is {max(numbers) + 1} or more there and {configuration[name]} here"])
    return scores


def make_pool(agent: Agent, workers: int | None, server: str | None, ray: str | None, episodes: int) -> Pool:
    """Return a pool for about so many episodes: of threads, or of Ray's workers if `ray` is a cluster's address."""
    if ray is None:
        return Pool(agent, workers, server, episodes)
    from netarena_gym.evaluation.cluster import RayPool

    return RayPool(agent, ray, workers, server)


def rollout(
    jobs: Iterable[Job],
    agent: AgentLike,
    *,
    workers: int | None = None,
    server: str | None = None,
    ray: str | None = None,
) -> Generator[Episode | Failure]:
    """Play jobs, several at once, and write nothing to disk.

    Args:
        jobs: the episodes to play.
        agent: an agent, or whatever `make_agent()` takes.
        workers: how many episodes run at once. By default, the agent's own number.
        server: the address of a `netarena serve`, whose environments are played in place of local ones.
        ray: the address of a Ray cluster, over which the episodes are spread.

    Yields:
        Each `Episode` as it ends. When the emulator or the endpoint fails, a `Failure` is yielded and the job is tried
        once more. Any other error, such as a refused key, is raised at once.
    """
    episodes = operator.length_hint(jobs, sys.maxsize)
    with contextlib.closing(make_pool(make_agent(agent), workers, server, ray, episodes)) as pool:
        yield from pool.play(jobs)


def verified_episodes(folder: RunFolder, server: str | None = None) -> Iterator[Episode]:
    """Yield a folder's episodes, after checking for each part of the suite that a seed still gives its stored task.

    The same options give other tasks once a file that they name has been edited. Reading to the end also cuts off any
    half-written last line, as `RunFolder.recover()` does.
    """
    checked = set()
    with Environments(server) as environments:
        for episode in folder.recover():
            if episode.part not in checked and episode.seed is not None:
                checked.add(episode.part)
                env = unwrap(environments.get(episode.env, {}))
                if env.generate(episode.seed, episode.options).id != episode.task_id:
                    raise ValueError(
                        f"the tasks in {folder.path} are no longer those that its configuration gives: an input file "
                        "or the environment's code has changed. Choose another folder."
                    )
            yield episode


class RunWriter:
    """Plays jobs on a pool, appends each result to a run's folder at once, and reports the progress.

    Args:
        pool: the workers that play the jobs.
        folder: the run's folder, already locked.
        progress: called after each result, with the episodes done, the episodes planned and that result.
        spending: the cost of the folder's episodes so far, and its limit. That of its failures is added here.
    """

    def __init__(self, pool: Pool, folder: RunFolder, progress: Progress | None, spending: Spending) -> None:
        self._pool, self._folder, self._progress, self._spending = pool, folder, progress, spending
        spending.spent += sum(failure.cost or 0.0 for failure in folder.failures())
        self._failures_in_a_row = 0

    def play(self, jobs: Sequence[Job], done: int, planned: int) -> Iterator[Episode]:
        """Play jobs, store each result, and yield the scored episodes. Raise if too many attempts fail in a row.

        `done` and `planned` are the whole run's counts before these jobs, for the progress callback. At the limit on
        cost, the episodes in progress are finished, since they are partly paid for, and `CostLimitError` is raised.
        """
        waiting = collections.deque(jobs)

        def affordable() -> Iterator[Job]:
            """Yield the next job whenever the pool has room for one, until the limit on cost is reached."""
            while waiting and not self._spending.is_at_limit:
                yield waiting.popleft()

        for result in self._pool.play(affordable()):
            self._folder.append(result)
            self._failures_in_a_row = self._failures_in_a_row + 1 if isinstance(result, Failure) else 0
            if isinstance(result, Episode):
                done += 1
                yield result
            elif self._failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
                reason = f"stopped after {self._failures_in_a_row} failures in a row; the same command resumes"
                raise (EmulatorError if result.source == "emulator" else SetupError)(
                    f"{reason}. Last: {result.message}"
                )
            if self._progress:
                self._progress(done, planned, result)
            self._spending.add(result)
        if waiting:
            raise self._spending.error()


def write_results(folder: RunFolder, suite: Suite, agent: dict[str, Any], scores: Iterable[Score]) -> dict[str, Any]:
    """Write a run's summary and its report, and return the summary."""
    scores, failures = list(scores), folder.failures()
    summary = summary_of(
        scores,
        failures,
        unscored=suite.episodes * suite.repeats - len(scores),
        agent=agent,
        suite=suite.name,
        splits=sorted({part.options["split"] for part in suite.parts}),
    )
    folder.write_json(SUMMARY, summary)
    folder.write(REPORT, render_report(summary, suite, scores, read_episodes(folder.path / EPISODES), failures))
    return summary
