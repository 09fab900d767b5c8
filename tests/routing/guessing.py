"""The blind script that is made for strict grading. It tries real repairs, those that best fit the symptoms first."""

import itertools
from collections import defaultdict

from netarena_gym.core.limits import ACTION_COMMANDS
from tests.routing import guesses
from tests.routing.blind import cost
from tests.routing.guesses import Guess

_GAMBLE = 0.05
"""A guess with a lower chance does not join a reply that is half full, whose other guesses may make it needless."""


def guessing(player):
    """Fill each reply with the best guesses that the budget has room for, and undo those that did not help.

    Where wasted writes are limited, it tries one guess at a time and undoes none.
    """
    tried, undone, undo, ranked, ranked_for = set(), set(), [], [], None
    while True:
        if player.symptoms and player.symptoms != ranked_for:  # Without symptoms, a cause of the last ones is left.
            player.survey()
            ranked, ranked_for = _rank(player), player.symptoms
            tried -= undone  # Another fault may have hidden their effect.
            undone = set()
        lines, batch = [f"{guess.node}: {guess.undo}" for guess in undo], []
        room = (player.budget or 100) - player.changes - 1
        for guess in (guess for guess in ranked if guess not in tried):
            if sum(map(cost, [*lines, guess.line])) > ACTION_COMMANDS or (guess.chance < _GAMBLE and len(batch) > 8):
                break
            if batch and not player.may_waste:
                break
            if guess.changes <= max(room, 0):
                room -= guess.changes
                lines.append(guess.line)
                batch.append(guess)
        if not lines:
            return
        before = player.symptoms
        player.send(lines)
        tried.update(batch)
        undo = [guess for guess in batch if guess.undo and player.may_waste and player.symptoms == before]
        undone.update(undo)


def _rank(player):
    """Return the guesses that would explain some symptom, with the most promising first."""
    scores = defaultdict(float, _ping_scores(player))
    pings = {each[2:] for each in player.symptoms if each.service == "ping"}
    for each in sorted(player.symptoms):
        if not each.must_work:
            found = list(guesses.for_a_hole(player, each))
        elif each.ports and each[2:] not in pings:
            found = [*guesses.for_a_service(player, each), guesses.for_replies(player, each)]
            if len(each.ports) == 2 and pings:
                found = [guess._replace(chance=guess.chance / 5) for guess in found]
        elif each.ports:
            found = [guesses.for_replies(player, each)._replace(chance=0.1)]
        else:
            continue
        for guess in found:
            scores[guess] = max(scores[guess], guess.chance)
    for guess in guesses.for_nat(player):
        scores[guess] = 0.7
    ranked = sorted(scores, key=lambda guess: (-scores[guess], guess))
    unique = {guess.line: guess for guess in reversed(ranked)}
    return [guess for guess in ranked if unique[guess.line] is guess and guess.node not in player.look_only]


def _ping_scores(player):
    """Score each guess by how closely the pings that its fault would break match those that fail."""
    failing = {each[2:] for each in player.symptoms if each.must_work and each.service == "ping"}
    named = {node for each in player.symptoms for node in each[2:]}
    inside = [host for host, lan in player.lan_of.items() if lan != "outside"]
    pairs = [(source, target) for source, target in itertools.product(inside, player.lan_of) if source != target]
    pairs += [(host, player.gateway(host).node) for host in player.lan_of]
    broken, on_request = defaultdict(dict), defaultdict(dict)
    for source, target in pairs:
        # A host that no symptom names may be cut off on purpose, and then says little against a guess.
        weight = 1 if {source, target} - set(player.routers) <= named else 0.2
        for guess, share in _losing(player, target, source):
            broken[guess][source, target] = weight * share
        for guess, share in _losing(player, source, target):
            broken[guess][source, target] = on_request[guess][source, target] = weight * share
        if player.lan_of[source] != "outside" and target in player.lan_of:
            echo = Guess(target, "sysctl -w net.ipv4.icmp_echo_ignore_all=0")
            broken[echo][source, target] = on_request[echo][source, target] = weight

    def fit(predicted):
        hits = len(failing & predicted.keys())
        misses = sum(weight for pair, weight in predicted.items() if pair not in failing)
        return hits and (hits / len(failing)) ** 0.7 * (hits / (hits + misses)) ** 2

    # A guess must explain a failing request: the reply's way may be blocked on purpose by the very same rule.
    return {
        guess: guess.chance * max(fit(predicted), fit(on_request[guess]) if "FORWARD" in guess.commands else 0)
        for guess, predicted in broken.items()
        if failing & (on_request[guess] if " -D FORWARD -s" in guess.commands else predicted).keys()
    }


def _losing(player, source, target):
    """Yield each guess whose fault would lose a packet, with the share of the shortest paths on which it would."""
    for name, peer, sending in [(source, target, True), (target, source, False)]:
        if name in player.lan_of:
            yield from ((guess, 1) for guess in guesses.on_a_host(player, name, peer, sending))
            if peer not in player.lan_of:
                gateway = player.gateway(name)
                found = [*guesses.on_an_interface(player, gateway), Guess(peer, f"ip rule del iif {gateway.dev}")]
                found.append(Guess(peer, f"ip route flush exact {gateway.subnet} proto boot", 1.5))
                found.append(Guess(peer, f"tc qdisc del dev {gateway.dev} root", 0.7))
                yield from ((guess, 1) for guess in found)
    if source in player.lan_of and target in player.lan_of:
        paths = player.paths(source, target)
        for hop in itertools.chain(*paths):
            found = [
                *guesses.on_a_hop(player, hop, source, target),
                *guesses.policy_tables(player, hop, source, target),
            ]
            share = sum(hop in path for path in paths) / len(paths)
            yield from ((guess, share) for guess in (*found, *guesses.gambles(player, hop.router)))
