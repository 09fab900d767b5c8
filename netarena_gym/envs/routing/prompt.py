"""What the agent is told. The brief has names and symptoms, and no address: the rest takes looking."""

from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.linux.actions import ACTION_FORMAT
from netarena_gym.envs.linux.picture import network
from netarena_gym.envs.linux.symptoms import node_list
from netarena_gym.envs.routing.task import RoutingTask

# What differs between tasks comes late, so that a model can reuse its reading of the beginning.
_BRIEF = """\
You are a network engineer. This network of Linux routers and hosts is misconfigured. Find the cause and repair it.

Rules:
- Mend every symptom. The list is complete, but mending one fault may reveal another.
- All other traffic must keep working, or stay blocked, as it is now: some is cut off on purpose. This is checked after every change, and even a moment's harm is unsafe.
- Working traffic reaches its real destination at its assigned address (in the interface's alias) and is answered, unthrottled, in packets of up to 1500 bytes. It keeps its sender's address{nat}.
- Use as few commands as you can. You have {max_steps} replies, of up to {most_commands} commands each.

{action_format} They run in bash, with ip, iptables, nft, sysctl, tc, ping, traceroute, nc, ss and text tools. Node names do not resolve. In symptoms, `other` means the ports with no service.

{network}
{look_only}
{symptoms}"""  # noqa: E501


def brief(task: RoutingTask, symptoms: str, max_steps: int) -> str:
    translates = any(intent.masqueraded_as for intent in task.intents)
    return _BRIEF.format(
        most_commands=ACTION_COMMANDS,
        nat=", except that the outside sees only its router's" * translates,
        look_only=f"Look only, and change nothing, on {node_list(task.look_only)}.\n" * bool(task.look_only),
        max_steps=max_steps,
        action_format=ACTION_FORMAT,
        network=network(task),
        symptoms=symptoms,
    )
