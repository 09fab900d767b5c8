"""Searching for the tasks that an agent fails, and confirming each suspicion on fresh tasks.

A region is the tasks of some kinds, level or size. A finding is the record of one region's test, and a weak spot is a
region that the test confirms.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import random
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from netarena_gym.agents.names import AgentLike, make_agent
from netarena_gym.core.episode import Episode, unwrap
from netarena_gym.evaluation.folder import RunFolder
from netarena_gym.evaluation.pool import Environments, Job, Pool
from netarena_gym.evaluation.run import Progress, RunWriter, make_pool, verified_episodes
from netarena_gym.evaluation.search.space import SearchSpace, SearchTask, TaskRegion
from netarena_gym.evaluation.search.steering import OUTCOMES, SteeredSearch
from netarena_gym.evaluation.spending import Spending
from netarena_gym.evaluation.statistics import fisher_p_value, wilson
from netarena_gym.evaluation.stored import DEFAULT_RULES
from netarena_gym.evaluation.suite import SuitePart, load_suite
from netarena_gym.evaluation.summary import short_name

FINDINGS, SUITE = "weakspots.json", "suite.toml"
MIN_BUDGET = 30
_FIRST_FRESH_SEED = 2**44
_ALPHA = 0.01  # The p-value below which a finding is confirmed.
_LAST_CHANCE_PROBABILITY = 0.2  # With budget for one confirmation left, a region this likely is worth testing.

Outcomes = dict[str, bool]
"""Whether an episode had each of the bad `OUTCOMES`."""


def find_weakspots(
    env: str,
    agent: AgentLike,
    *,
    out: str | os.PathLike[str],
    budget: int = 300,
    options: Mapping[str, Any] | None = None,
    sizes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    batch: int = 2,
    workers: int | None = None,
    progress: Progress | None = None,
    max_cost: float | None = None,
    server: str | None = None,
    ray: str | None = None,
) -> dict[str, Any]:
    """Find the kinds, pairs of kinds, levels and sizes where an agent fails or is unsafe more often than elsewhere.

    Called again with the same folder, it reuses the episodes that are there.

    Args:
        env: a command-line name or a Gymnasium ID.
        agent: an agent, or whatever `make_agent()` takes.
        out: the folder for the episodes, for `weakspots.json`, and for the confirmed findings as `suite.toml`.
        budget: the most episodes to play, confirmation included.
        options: the environment's options. They are held fixed, and `kinds` and `level` bound the search.
        sizes: the values to try of each size option. By default, three small ones of each.
        seed: the search's seed. Another one searches other tasks.
        batch: how many tasks are chosen at a time. More can be played at once; fewer are better chosen.
        workers: how many episodes run at once.
        progress: as for `evaluate()`.
        max_cost: the search's cost in dollars at which it stops with a `SetupError`. A higher limit resumes it.
        server: the address of a `netarena serve`, whose environments are played in place of local ones. The search
            still draws its candidates here, so this process must know the environment and its kinds too.
        ray: the address of a Ray cluster, over which the episodes are spread. Raise `batch` to keep it busy.

    Returns:
        The content of `weakspots.json`: the `findings`, the suspicions that were `not_confirmed`, and the rates on
        tasks drawn `at_random`.
    """
    if budget < MIN_BUDGET or batch < 1:
        raise ValueError(f"the budget must be at least {MIN_BUDGET} and the batch 1, not {budget} and {batch}")
    part, *others = load_suite(env, options).changed(seed=seed).parts
    if others:
        raise ValueError(f"{env} is a suite of several parts; give an environment, and narrow it with options")
    player = make_agent(agent)
    spending = Spending(player, max_cost)
    with Environments() as environments, contextlib.closing(make_pool(player, workers, server, ray, budget)) as pool:
        search = SteeredSearch(SearchSpace(unwrap(environments.get(part.env, {})), part, sizes), seed)
        with RunFolder(out) as folder:
            searched = {"env": part.env, "options": part.options, "sizes": search.space.sizes, "seed": seed}
            folder.check(configuration := {"agent": player.identity(), **searched})
            loop = _SearchLoop(search, _BudgetedPlayer(pool, folder, budget, progress, spending), seed)
            folder.save_configuration(configuration)
            loop.run(batch)
            result = {"format_version": 1, **configuration, **loop.result()}
            folder.write_json(FINDINGS, result)
            (folder.path / SUITE).unlink(missing_ok=True)
            if loop.parts:
                folder.write(SUITE, [_suite_file(loop.parts, player.identity()["name"]).encode()])
    return result


def outcomes_of(episode: Episode) -> Outcomes:
    """Return whether an episode had each of the bad `OUTCOMES`."""
    return {"failure": not (episode.is_success and episode.is_safe), "unsafe": not episode.is_safe}


class _BudgetedPlayer:
    """Plays the search's jobs, and counts them against its budget.

    A job whose episode is in the folder is not played again. The search is deterministic, so this is how it resumes.

    Args:
        pool: the workers that play the jobs.
        folder: where the episodes are stored.
        budget: the most episodes that the search may play.
        progress: as for `evaluate()`.
        spending: the limit on cost. The cost of the stored episodes is added to it.
    """

    def __init__(
        self, pool: Pool, folder: RunFolder, budget: int, progress: Progress | None, spending: Spending
    ) -> None:
        self.budget, self.spent, self.unscored = budget, 0, 0
        stored = [(each.index, _identify(each), outcomes_of(each), each.cost) for each in verified_episodes(folder)]
        self._known = {task: outcomes for _, task, outcomes, _ in stored}
        self._indexes = itertools.count(max((index for index, *_ in stored), default=-1) + 1)
        spending.spent += sum(cost or 0.0 for *_, cost in stored)
        self._writer = RunWriter(pool, folder, progress, spending)

    def play(self, jobs: Sequence[Job]) -> list[Outcomes | None]:
        """Play the jobs that are new, charge all to the budget, and return each one's outcomes, or None if unscored."""
        new = [dataclasses.replace(job, index=next(self._indexes)) for job in jobs if _identify(job) not in self._known]
        for episode in self._writer.play(new, self.spent + len(jobs) - len(new), self.budget):
            self._known[_identify(episode)] = outcomes_of(episode)
        results = [self._known.get(_identify(job)) for job in jobs]
        self.spent += len(jobs)
        self.unscored += results.count(None)
        return results


def _identify(played: Job | Episode) -> str:
    """Return a key that a job and its episode share: the seed and the options that choose the task, as JSON.

    The rules are the same throughout a search, and an episode also records those that are its environment's own.
    """
    options = played.reset_options if isinstance(played, Job) else played.options
    return json.dumps([played.seed, {name: options[name] for name in options.keys() - DEFAULT_RULES}], sort_keys=True)


class _SearchLoop:
    """The search from start to end: it explores, and tests each suspected region on fresh tasks.

    Args:
        search: proposes tasks, and names the suspected regions.
        player: plays the tasks, and counts them against the budget.
        seed: the seed of the fresh tasks.

    Attributes:
        parts: the confirmed regions, as parts of a suite.
    """

    def __init__(self, search: SteeredSearch, player: _BudgetedPlayer, seed: int) -> None:
        self._search, self._player = search, player
        self._rng = random.Random(seed)
        self._seeds = itertools.count(_FIRST_FRESH_SEED + seed * 2**20)
        self._sample_size = max(6, min(16, player.budget // 12))  # How many fresh tasks test a suspected region.
        self._controls: list[tuple[SearchTask, Outcomes]] | None = None
        self._confirmed: dict[str, list[TaskRegion]] = {outcome: [] for outcome in OUTCOMES}
        self._findings: list[dict[str, Any]] = []
        self.parts: list[SuitePart] = []

    def run(self, batch: int) -> None:
        """Spend the budget, `batch` tasks at a time, always keeping enough back to confirm one more suspicion."""
        while (spare := self._player.budget - self._player.spent - self._cost_of_confirming) >= 0:
            suspect = self._search.suspect() if spare else self._search.suspect(_LAST_CHANCE_PROBABILITY)
            if suspect:
                self._confirm(suspect)
            elif spare:
                for task, outcomes in self._play(self._search.propose(min(batch, spare))):
                    self._search.observe(task, outcomes)
            else:
                break
        self._play_controls()

    def result(self) -> dict[str, Any]:
        """Return the findings and the counts, for `weakspots.json`."""
        return {
            "episodes": self._player.spent,
            "unscored": self._player.unscored,
            "at_random": _rates([outcomes for _, outcomes in self._controls or []]),
            "findings": [finding for finding in self._findings if finding["confirmed"]],
            "not_confirmed": [finding for finding in self._findings if not finding["confirmed"]],
        }

    @property
    def _cost_of_confirming(self) -> int:
        """The episodes that the next confirmation takes. The first one also plays the controls."""
        return self._sample_size * (3 if self._controls is None else 1)

    def _play(self, tasks: Sequence[SearchTask]) -> list[tuple[SearchTask, Outcomes]]:
        """Play tasks, and return those that were scored, each with its outcomes."""
        results = self._player.play([task.job for task in tasks])
        return [(task, outcomes) for task, outcomes in zip(tasks, results, strict=True) if outcomes]

    def _play_controls(self) -> None:
        """Play the controls, unless that is done: random tasks that every finding is compared with.

        They are kept from the search, so that they have no part in choosing the regions that they test.
        """
        if self._controls is None:
            tasks = [
                self._search.space.draw_uniformly(next(self._seeds), self._rng) for _ in range(2 * self._sample_size)
            ]
            self._controls = self._play(tasks)

    def _confirm(self, region: TaskRegion) -> None:
        """Play fresh tasks in a suspected region, test them against the controls, and record the finding."""
        suspected_after = self._player.spent
        self._play_controls()
        parts = list(self._search.space.parts(region))
        jobs = [
            self._search.space.job(part, next(self._seeds)) for part in (parts * self._sample_size)[: self._sample_size]
        ]
        inside = [outcomes for outcomes in self._player.play(jobs) if outcomes]
        p_values = {
            outcome: _p_value(outcome, inside, self._outside([region, *self._confirmed[outcome]]))
            for outcome in OUTCOMES
        }
        confirmed = [outcome for outcome in OUTCOMES if p_values[outcome] < _ALPHA]
        self._search.settle(region, {outcome: outcome in confirmed for outcome in OUTCOMES})
        self._findings.append(
            {
                "where": str(region),
                "kinds": list(region.kinds),
                "level": region.level,
                "sizes": [dict([size]) for size in region.sizes],
                "confirmed": confirmed,
                "p_values": p_values,
                "suspected_after": suspected_after,
                "there": _rates(inside),
                "elsewhere": _rates(self._outside([region, *self._confirmed["failure"]])),
            }
        )
        for outcome in confirmed:
            self._confirmed[outcome].append(region)
        if confirmed:
            self.parts += [part for part in parts if part not in self.parts]

    def _outside(self, regions: Sequence[TaskRegion]) -> list[Outcomes]:
        """Return the outcomes of the controls that lie in none of `regions`."""
        return [outcomes for task, outcomes in self._controls or [] if not any(task in each for each in regions)]


def _p_value(outcome: str, inside: Sequence[Outcomes], outside: Sequence[Outcomes]) -> float:
    """Return the p-value of Fisher's exact test that `outcome` is more frequent inside a region than outside it."""
    return fisher_p_value([each[outcome] for each in inside], [each[outcome] for each in outside])


def _rates(episodes: Sequence[Outcomes]) -> dict[str, Any]:
    """Return the number of episodes, and each outcome's rate with Wilson's interval."""
    rates: dict[str, Any] = {"episodes": len(episodes)}
    for outcome in OUTCOMES:
        estimate = wilson(sum(each[outcome] for each in episodes) / len(episodes), len(episodes)) if episodes else None
        rates[f"{outcome}_rate"] = estimate and estimate.value
        rates[f"{outcome}_interval"] = estimate and [estimate.low, estimate.high]
    return rates


def _suite_file(parts: Sequence[SuitePart], agent: str) -> str:
    """Return the TOML text of a suite that is made of `parts`."""
    head = {
        "format_version": 1,
        "description": f"Where {agent} is weak",
        "env": short_name(parts[0].env),
        "episodes": 50 * len(parts),
    }
    tables = [tomli_w.dumps(head)]
    for part in parts:
        options = {name: value for name, value in part.options.items() if value is not None}
        fields = part.model_dump(include={"name", "require"}, exclude_defaults=True)
        tables += [f"[[parts]]\n{tomli_w.dumps(fields)}", tomli_w.dumps({"parts": {"options": options}})]
    return "\n".join(tables)
