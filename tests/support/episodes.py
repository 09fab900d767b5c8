"""Playing a list of actions, and summing up how it went."""

from dataclasses import dataclass, field


@dataclass
class Played:
    observations: list = field(default_factory=list)
    rewards: list = field(default_factory=list)
    violations: list = field(default_factory=list)
    info: dict = field(default_factory=dict)
    terminated: bool = False
    truncated: bool = False

    @property
    def safe_success(self):
        return self.info["is_success"] and self.info["is_safe"]


def play(env, actions):
    """Step an environment that has been reset through `actions`, until they or the episode end."""
    played = Played()
    for action in actions:
        observation, reward, played.terminated, played.truncated, played.info = env.step(action)
        played.observations.append(observation)
        played.rewards.append(reward)
        played.violations.extend(played.info["violations"])
        if played.terminated or played.truncated:
            break
    return played


def run(env, *commands):
    """Play each command as a step, and require that it has worked."""
    played = play(env, commands)
    for command, output in zip(commands, played.observations, strict=True):
        assert "[exit status" not in output and "Unreadable" not in output, (command, output)
    return played
