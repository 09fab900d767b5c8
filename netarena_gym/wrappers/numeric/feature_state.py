"""The state behind `NumericRouting`: what has been read in one episode, as features and as commands to choose from."""

import itertools
import math
import re

from netarena_gym.wrappers.numeric import templates
from netarena_gym.wrappers.numeric.parsing import Layout, read_symptoms
from netarena_gym.wrappers.numeric.view import INSPECTIONS, LINKS, NODE_FEATURES, SIDE_FEATURES, Side, View

POSITIONS = ("source", "first router", "second router", "last router but one", "last router", "target")
ACTION_NAMES = [*(f"{position}: {'; '.join(each)}" for position in POSITIONS for each in INSPECTIONS), *templates.NAMES]
_SYMPTOM_FEATURES = 14
_NODES_AT_EACH_END = 4  # The positions, and their neighbours.
FEATURES = _SYMPTOM_FEATURES + 3 * len(POSITIONS) + len(ACTION_NAMES) + NODE_FEATURES + 2 * SIDE_FEATURES


class FeatureState:
    """What one episode's observations have shown about the path of the simplest symptom, as numbers and actions.

    The first actions each run one of `INSPECTIONS` at one of the `POSITIONS` on that symptom's path. The others each
    apply a template of a change to the current node, which is the one that was last inspected.
    """

    def __init__(self, brief: str) -> None:
        self._layout = Layout(brief)
        self._symptoms = read_symptoms(brief) or []
        self._outputs: dict[str, dict[str, str]] = {}
        self._node: str | None = None
        self._tried: set[tuple[str | None, int]] = set()
        self._select_symptom_path()

    def choices(self) -> list[str | None]:
        """Return the reply that each action stands for, or `None` where it cannot apply."""
        inspections = [node and self._inspection(node, each) for node in self._positions for each in INSPECTIONS]
        if self._node is None or self._node in self._layout.read_only:
            return [*inspections, *[None] * len(templates.NAMES)]
        return [*inspections, *(change and f"{self._node}: {change}" for change in templates.changes(self._view()))]

    def update(self, action: int, observation: str) -> None:
        """Record an action that was played, and the outputs, addresses and symptoms in its observation."""
        if action < len(POSITIONS) * len(INSPECTIONS):
            self._node = self._positions[action // len(INSPECTIONS)]
            self._layout.learn_addresses(observation)
            sections = re.split(r"^\$ (\w+): (.*)$", observation, flags=re.MULTILINE)[1:]
            for node, command, output in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
                self._outputs.setdefault(node, {})[command] = output
        self._tried.add((self._node, self._without_position(action)))
        if symptoms := read_symptoms(observation):  # A strict episode may outlast them: the last ones then stay.
            self._symptoms = symptoms
            self._select_symptom_path()

    def features(self) -> list[float]:
        """Return the feature vector: the symptoms, the positions, the actions tried, and the current node's state."""
        at_positions = (position for position in self._positions for _ in INSPECTIONS)
        subjects = itertools.chain(at_positions, [self._node] * len(templates.NAMES))
        view = self._view().features() if self._node else [False] * (NODE_FEATURES + 2 * SIDE_FEATURES)
        return [
            *self._symptom_features(),
            *(position is not None for position in self._positions),
            *(position is not None and position == self._node for position in self._positions),
            *(position in self._layout.read_only for position in self._positions),
            *((node, self._without_position(action)) in self._tried for action, node in enumerate(subjects)),
            *view,
        ]

    def _select_symptom_path(self) -> None:
        """Store the path of the simplest symptom, and the node at each of `POSITIONS`.

        The current node is forgotten if it is not on that path.
        """
        symptom = self._symptoms[0]
        self._path = self._layout.path(symptom.source, symptom.target)
        routers = [node for node in self._path if node.startswith("r")]
        first, second, *_ = [*routers, None]
        last, last_but_one, *_ = [*routers[2:][::-1], None, None]
        target = symptom.target if symptom.is_remote else None
        self._positions = [symptom.source, first, second, last_but_one, last, target]
        self._node = self._node if self._node in self._path else None

    @staticmethod
    def _without_position(action: int) -> int:
        """Return a number for what an action does, which is the same at every position."""
        return action % len(INSPECTIONS) if action < len(POSITIONS) * len(INSPECTIONS) else action

    def _inspection(self, node: str, commands: tuple[str, ...]) -> str:
        """Return the reply that runs `commands` on `node`.

        It first lists the links of the nodes near the path's ends, if that has not been done, to learn their addresses.
        """
        near = dict.fromkeys([*self._path[:_NODES_AT_EACH_END], *self._path[-_NODES_AT_EACH_END:]])
        lookups = [f"{other}: {LINKS}" for other in near if LINKS not in self._outputs.get(other, {})]
        return "\n".join([*lookups, *(f"{node}: {command}" for command in commands)])

    def _view(self) -> View:
        """Return what is known of the current node, with its directions (sides) towards the source and the target."""
        assert self._node
        sides = self._side(self._path[::-1]), self._side(self._path)
        return View(self._node, self._outputs.get(self._node, {}), sides)

    def _side(self, path: list[str]) -> Side | None:
        """Return the current node's side towards the end of `path`, or `None` if it is that end or unknown."""
        assert self._node
        if self._node == path[-1]:
            return None
        facing, neighbour = self._layout.facing, path[path.index(self._node) + 1]
        ours, theirs = facing(self._node, neighbour), facing(neighbour, self._node)
        end, other_end = facing(path[-1], path[-2]), facing(path[0], path[1])
        if not (ours and theirs and end and other_end):
            return None
        return Side(ours, theirs.address, end, other_end, self._symptoms[0].service)

    def _symptom_features(self) -> list[float]:
        """Return features of the simplest symptom, and of how the others spread over hosts and LANs."""
        symptoms, first, lan_of = self._symptoms, self._symptoms[0], self._layout.lan_of
        pairs = {(symptom.source, symptom.target) for symptom in symptoms}

        def share_touching(*nodes: str) -> float:
            """Return the share of the failing pairs that have one of `nodes` at an end."""
            return sum(not set(pair).isdisjoint(nodes) for pair in pairs) / len(pairs)

        def lan_around(node: str) -> list[str]:
            """Return the hosts on the same LAN as `node`."""
            return [host for host in lan_of if lan_of[host] == lan_of.get(node)]

        return [
            first.blocked,
            first.is_service,
            first.is_remote,
            lan_of.get(first.target) == lan_of[first.source],
            "outside" in (lan_of[first.source], lan_of.get(first.target)),
            (first.target, first.source) in pairs,
            any(symptom.is_service for symptom in symptoms),
            any(symptom.service.startswith("tcp") for symptom in symptoms),
            min(1.0, math.log(len(pairs)) / math.log(len(lan_of) ** 2)),
            share_touching(first.source),
            share_touching(first.target),
            share_touching(*lan_around(first.source)),
            share_touching(*lan_around(first.target)),
            len(lan_around(first.source)) == 1,
        ]
