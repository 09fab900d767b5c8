"""The routing brief. It has names and symptoms and no address, so the agent must look the rest up."""

from netarena_gym.envs.linux import prompt
from netarena_gym.envs.linux.picture import network
from netarena_gym.envs.routing.task import RoutingTask

# What differs between tasks comes late, so that a model's prefix cache covers the beginning.
_BRIEF = """\
You are a network engineer. This network of Linux routers and hosts is misconfigured. Find the cause and repair it.

Rules:
- Mend every symptom. The list is complete, but mending one fault may reveal another.
- {stays}
- {working}{nat}.
- {budget}{strict}

{commands} In symptoms, `other` means the ports with no service.

{network}
{look_only}
{symptoms}"""


def brief(task: RoutingTask, symptoms: str, max_steps: int, strict: str) -> str:
    """Return a task's first observation.

    `symptoms` is the report of the failing checks, and `strict` the rules that strict grading adds, if any.
    """
    return _BRIEF.format(
        stays=prompt.STAYS_AS_IT_IS,
        working=prompt.WORKING_TRAFFIC,
        nat=prompt.BUT_FOR_NAT if any(intent.masqueraded_as for intent in task.intents) else "",
        budget=prompt.budget(max_steps),
        strict=strict,
        commands=prompt.COMMANDS,
        network=network(task),
        look_only=prompt.look_only(task.look_only),
        symptoms=symptoms,
    )
