"""Runs of one small routing task, for the tests of training data."""

from netarena_gym.agents import ScriptedAgent, make_agent
from netarena_gym.evaluation import evaluate
from tests.support.sizes import small


class Vandal(ScriptedAgent):
    """Looks as the oracle does, and then does harm in place of the repair."""

    name = "vandal"
    HARM = "r0: iptables -I INPUT -j DROP"

    def script(self, env, rng):
        return [*env.solution()[:-1], self.HARM]


def make_runs(folder):
    """Write the runs `oracle` (twice the same), `stumbling` (with reasons and mistakes) and `vandal`."""
    options = {**small("routing"), "kinds": ["forwarding_sysctl"], "split": "train", "max_steps": 9}
    agents = {"oracle": "oracle", "stumbling": make_agent("oracle", reasons=True, wrong_turns=1), "vandal": Vandal()}
    for name, agent in agents.items():
        repeats = 2 if name == "oracle" else 1
        evaluate("routing", agent, out=folder / name, episodes=1, repeats=repeats, options=options, workers=1)
    return folder
