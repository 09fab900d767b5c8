"""Starting an incident of a wanted sort, writing commands from what its task holds, and reading its access policy."""

import json
import re
from ipaddress import IPv4Address, IPv4Network

from netarena_gym.envs.k8s.apps.parts import in_namespace, labelled, network_policy, pods
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.policy import PolicyPort
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, Ports
from netarena_gym.envs.k8s_incident.model.objects import Deployment, manifest_of
from netarena_gym.envs.k8s_incident.repair import _write, named, repair
from tests.support.episodes import run

_found = {}


def find(env, kind, having=(), services=5):
    """The first task of a kind that meets each condition in `having`."""
    key = kind, services, tuple(having)
    if key not in _found:
        tasks = (env.generate(seed, {"kinds": [kind], "services": services}) for seed in range(200))
        _found[key] = next(task for task in tasks if all(holds(task) for holds in having))
    return _found[key]


def start(env, kind="caller_denied", having=(), services=5):
    """Reset to such a task, and return it. That of the default kind has a healthy cluster."""
    env.reset(options={"task": find(env, kind, having, services)})
    return env.task


def ours(task):
    """The application's healthy Deployments."""
    return [each for each in task.site.cluster.workloads if task.site.is_ours(each.key) and each.key != DNS.key]


def calls(task):
    """Each of our healthy Deployments, with each of its calls."""
    return [(each, call) for each in ours(task) for call in task.site.programs[each.key].calls]


def spoilt_calls(task):
    """Those calls for which a new Pod would get another address than in the healthy cluster."""
    broken = task.site.model_copy(update={"cluster": task.start().cluster})
    return [
        (each, call)
        for each, call in calls(task)
        if broken.healthy_environment(each.key).get(call.variable) != address(task, each, call)
    ]


def address(task, deployment, call):
    return task.site.healthy_environment(deployment.key)[call.variable]


def stored(task, key):
    """A Deployment as the agent finds it."""
    return task.start().cluster.get(Deployment, key)


def peer(deployment):
    return pods(labelled(deployment.selector), in_namespace(deployment.namespace))


def policy_for(deployment, **rules):
    """A further policy for one Deployment."""
    return network_policy(deployment.namespace, f"added-{deployment.name}", labelled(deployment.selector), **rules)


def port_entries(ports):
    ranges = () if ports == ALL_PORTS else ports.ranges()
    return tuple(
        PolicyPort(protocol=name, port=low, end_port=high if high > low else None) for name, low, high in ranges
    )


def applying(*objects):
    """The command that applies some objects, as one document each."""
    documents = "\n---\n".join(json.dumps(manifest_of(each)) for each in objects)
    return f"kubectl apply -f - <<'EOF'\n{documents}\nEOF"


def changing(old, **fields):
    """The command that gives a stored object other values in some fields."""
    return _write(old, old.but(**fields))


def deleting(each):
    return f"kubectl delete {named(each)}"


def restarting(deployment):
    return f"kubectl rollout restart {named(deployment)}"


def on_pod(verb, pod, *words):
    return " ".join([f"kubectl {verb} pod {pod.name} -n {pod.template.namespace}", *words])


def repairs(task):
    """The oracle's commands that change something."""
    return [command for fault in task.faults for command in repair(task.site, fault)]


def right_report(task):
    return f"finish {task.answer.to_json('object')}"


def close(env, *commands):
    """Play each command as `run()` does, and then give the right report."""
    return run(env, *commands, right_report(env.task))


class WrittenPolicy:
    """What `doc policy` says, read with `doc inventory` and the programs' real ports, by a parser of its own.

    A party is the key of a Deployment, or an address outside the cluster.

    Attributes:
        accepts: the grants of each workload that accepts only some connections, as (ports, name) pairs.
        opens: the same, for each confined workload.
    """

    def __init__(self, task):
        inventory, self._programs = task.documents["inventory"], task.site.programs
        self._ours = re.search(r"^Our namespaces: (.*)\.$", inventory, re.M)[1].split(", ")
        listed = re.findall(r"^- (\S+/\S+)(?: \(canary of (\S+)\))?: \d+; ", inventory, re.M)
        self.workloads = [key for key, _ in listed]
        self._stable = {key: self._key(stable) for key, stable in listed if stable}
        self.accepts, self.opens, self.unguarded = {}, {}, []
        for clause in re.findall(r"^\d+\. (.*)\.$", task.documents["policy"], re.M):
            self._read(clause)

    def allowed(self, source, target):
        """The ports that one party may open to another."""
        if target in self.accepts:
            return self._granted(self.accepts[target], [source, self._stable.get(source)], target)
        return self._granted(self.opens[source], [target], target) if source in self.opens else ALL_PORTS

    def ports(self, words, target):
        """The ports that some words mean on a target."""
        if words.startswith("all ports"):
            return ALL_PORTS - self.ports(words.removeprefix("all ports").removeprefix(" but "), target)
        found = NO_PORTS
        for part in filter(None, words.split(" and ")):
            first, _, rest = part.partition(" ")
            if rest == "port":
                listens = self._programs[target].listens
                port = listens[0] if first == "main" else next(each for each in listens if each.name == first)
                found |= Ports.of(port.protocol, port.container_port)
            else:
                for span in rest.split(","):
                    found |= Ports.of(first, *map(int, span.split("-")))
        return found

    def _read(self, clause):
        if match := re.fullmatch(r"These workloads accept every connection that its source may open: (.*)", clause):
            self.unguarded = self._keys(match[1])
        elif match := re.fullmatch(r"(.*?) (?:accepts|each accept) (?:only: (.*)|no connection)", clause):
            self.accepts |= dict.fromkeys(self._keys(match[1]), self._grants(match[2], " from "))
        elif match := re.fullmatch(r"(.*) (?:is|are) confined\. \w+ may open only .* by name(?:, and: (.*))?", clause):
            self.opens |= dict.fromkeys(self._keys(match[1]), self._grants(match[2], " to "))
        else:
            assert clause.startswith("A workload that no clause confines may open every connection"), clause

    def _grants(self, text, preposition):
        text = re.sub("^DNS", f"TCP 53 and UDP 53 to {DNS.key}", text or "")
        parts = (part.split(preposition) for part in text.split("; ") if part)
        return [(words, name) for words, names in parts for name in self._keys(names)]

    def _granted(self, grants, parties, target):
        found = NO_PORTS
        for words, name in grants:
            if name in parties or (isinstance(parties[0], IPv4Address) and _holds(name, parties[0])):
                found |= self.ports(words, target)
        return found

    def _keys(self, names):
        return [self._key(name) for name in names.split(", ")]

    def _key(self, name):
        if "/" in name:
            return name
        (key,) = (key for space in self._ours if (key := f"{space}/{name}") in self.workloads)
        return key


def ranges_in(name):
    """The range that a clause names, and then those that it leaves out. A workload has none."""
    return re.findall(r"\d+\.\d+\.\d+\.\d+/\d+", name)


def _holds(name, address):
    inside = [address in IPv4Network(each) for each in ranges_in(name)]
    return any(inside[:1]) and not any(inside[1:])
