"""An agent with a known weakness, and a count of the episodes that a search takes to find it."""

import random

from netarena_gym.agents import ScriptedAgent
from netarena_gym.evaluation.search.steering import SteeredSearch

USUAL_FAILURE_RATE, WEAK_FAILURE_RATE = 0.1, 0.9


class Planted(ScriptedAgent):
    """The oracle, but it gives up on one task in ten, and on nine in ten of those that `is_weak_at`."""

    def __init__(self, is_weak_at):
        self.is_weak_at = is_weak_at

    def script(self, env, rng):
        gives_up = rng.random() < (WEAK_FAILURE_RATE if self.is_weak_at(env.task) else USUAL_FAILURE_RATE)
        return [] if gives_up else env.solution()


class UniformSearch(SteeredSearch):
    """The same evidence and the same bar, on tasks drawn at random."""

    def propose(self, count):
        return [self.space.draw_uniformly(next(self._seeds), self._rng) for _ in range(count)]


def episodes_to_find(search, planted, seed, most=20_000, batch=2, cost_of_a_false_lead=16):
    """Until the search suspects exactly the planted region, or `most`.

    Whether `Planted` fails depends on its task and a coin alone, so the tasks are generated but need not be played.
    """
    coin, spent = random.Random(seed), 0
    while spent < most:
        for task in search.propose(batch):
            failed = coin.random() < (WEAK_FAILURE_RATE if task in planted else USUAL_FAILURE_RATE)
            search.observe(task, {"failure": failed, "unsafe": False})
        spent += batch
        # Weighing the evidence takes longer than drawing a task, so a long search does it every 2% of the way.
        if isinstance(search, UniformSearch) and spent // batch % (1 + spent // 100):
            continue
        if (suspect := search.suspect()) == planted:
            return spent
        if suspect:
            spent += cost_of_a_false_lead
            search.settle(suspect, {"failure": False, "unsafe": False})
    return most
