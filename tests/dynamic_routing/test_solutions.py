"""Every task starts broken, FRR does as simulated, and the solution is safe and could be followed by looking."""

import contextlib
import itertools
import random

import pytest

from netarena_gym.envs.dynamic_routing.configuration import config_lines, in_order
from netarena_gym.envs.dynamic_routing.faults import CATALOG, V0_KINDS
from netarena_gym.envs.dynamic_routing.frr.lab import FrrLab
from netarena_gym.envs.dynamic_routing.injector import Injector
from netarena_gym.envs.dynamic_routing.oracle import solution
from netarena_gym.envs.dynamic_routing.statements import AreaNetwork, Neighbour, OfNeighbour, Redistribute, RouterId
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.netmodel.settings import Mtu
from tests.dynamic_routing.support import (
    FABRIC,
    OSPF,
    SYSTEMS,
    check_solution,
    configure,
    failing,
    repairs,
    simulated,
    start,
)
from tests.routing.tasks import texts
from tests.support.episodes import play
from tests.support.processes import every_core_busy

# Those that lean most on FRR's own ways. Other tests play several more, and the soak run plays all.
DELICATE = ("ospf_duplicate_router_id", "ospf_stub_mismatch", "bgp_wrong_neighbour", "bgp_maximum_prefix")
BOTH_MODES = pytest.mark.parametrize("strict", [pytest.param(False, marks=pytest.mark.soak), True])


@pytest.mark.parametrize("kind", [pytest.param(k, marks=() if k in DELICATE else pytest.mark.soak) for k in CATALOG])
def test_each_kind(env, kind):
    routers = 4 if kind in ("bgp_missing_reflector_client", "bgp_maximum_prefix") else 3
    assert check_solution(env, 0, level=1, kinds=[kind], routers=routers, strict=True).kinds == (kind,)


@pytest.mark.parametrize("seed", [120, 244], ids=["in one prefix list", "on one link"])
def test_two_faults_that_meet_are_each_counted_until_their_own_repair(env, seed):
    check_solution(env, seed, strict=True)


def test_a_seed_whose_first_fault_breaks_nothing_gets_another(env):
    """That fault moves a link of a redistributing router into the backbone, and FRR routes around it."""
    check_solution(env, 1285, level=1)


def test_external_routes_still_reach_the_area_that_a_link_was_wrongly_put_in(env):
    task = check_solution(env, 48, level=1, kinds=["ospf_wrong_area"])
    assert task.id == "5141d5606e6e2b39" and task.at({})[task.faults[0].node].get(Redistribute)


@pytest.mark.soak
def test_a_wrong_area_does_as_simulated_wherever_it_is_put(env):
    """The generator shows FRR only those faults that the simulator thinks harmful. This shows it the others too."""
    drawn = (env.generate(seed, {"level": 1, "kinds": ["ospf_wrong_area"], "routers": 5}) for seed in range(999))
    redistributing = (t for t in drawn if t.shape == OSPF and any(r.get(Redistribute) for r in t.at({}).values()))
    with contextlib.closing(FrrLab()) as lab:
        for task in itertools.islice(redistributing, 8):
            wiring, healthy = Wiring(task.segments), task.at({})
            for end, area in itertools.product(wiring.all_ends(), range(3)):
                if area != healthy[end.router].area_of(end.address):
                    injector = Injector(random.Random(0), wiring, healthy)
                    injector.name = end.router
                    injector.put(AreaNetwork(prefix=end.subnet, area=area))
                    moved = task.model_copy(update={"faults": (injector.edit("ospf_wrong_area"),)})
                    assert texts(lab.start(moved)) == simulated(moved, [0]), (task.id, end, area)


def take_out_then_repair(env, task):
    """One line at a time, and the wrong ones first."""
    for fault in task.faults:
        asn = task.at({})[fault.node].asn
        wrong = in_order(fault.added)[::-1]
        if any(isinstance(item, Neighbour) for item in wrong):
            wrong = [item for item in wrong if isinstance(item, Neighbour)]
        for item in wrong:
            if isinstance(item, Mtu):
                yield f"{fault.node}: {item.remove()}"
            elif not isinstance(item, RouterId):
                yield configure(fault.node, *config_lines([(item, [item.removal()])], asn))
        right = list(fault.removed)
        for item in [item for item in right if isinstance(item, Neighbour)]:  # Its other lines went with it.
            right += [o for o in task.healthy[fault.node] if isinstance(o, OfNeighbour) and o.address == item.address]
        for item in in_order(dict.fromkeys(right)):
            if isinstance(item, Mtu):
                yield f"{fault.node}: {item.add()}"
            else:
                restart = ["end", "clear ip ospf process"] if isinstance(item, RouterId) else []
                yield configure(fault.node, *config_lines([(item, item.lines())], asn), *restart)


@BOTH_MODES
def test_what_is_lost_by_taking_the_fault_out_is_exempt(env, strict):
    def loses_more(task):
        lost = [task.checks().failing(task.simulate({0: stage}).tables) for stage in (Stage.TAKEN_OUT, Stage.PRESENT)]
        return lost[0] - lost[1]

    task = start(env, "bgp_route_leak", loses_more, strict=strict)
    before = failing(env)
    first, *rest = take_out_then_repair(env, task)
    assert play(env, [first]).info["is_safe"] and failing(env) - before
    assert play(env, rest).safe_success


@BOTH_MODES
def test_a_mismatch_may_be_fixed_at_the_other_end(env, strict):
    task = start(env, "ospf_network_type", lambda task: task.shape == OSPF, strict=strict)
    fault = task.faults[0]
    (end,) = [end for end in Wiring(task.segments).ends[fault.node] if end.dev == fault.removed[0].dev]
    # Both are now broadcast, and wait a dead interval before they elect.
    assert play(env, [configure(end.peer, f"interface {end.peer_dev}", "no ip ospf network")]).safe_success


@BOTH_MODES
def test_a_session_may_be_cleared_once_its_prefix_limit_is_gone(env, strict):
    (fault,) = start(env, "bgp_maximum_prefix", routers=None, strict=strict).faults
    peer = fault.added[0].address
    lines = ["router bgp", f"no neighbor {peer} maximum-prefix", f"do clear ip bgp {peer}"]
    assert play(env, [configure(fault.node, *lines)]).safe_success


def test_a_session_that_has_long_been_refused_is_waited_for(env):
    """When this one is fixed, both of its ends are backing off for longer than any dead interval."""
    assert "bgp_wrong_remote_as" in check_solution(env, 47).kinds


def test_a_short_limit_on_steps_is_met(env):
    tasks = [env.generate(seed, {"level": 3}) for seed in range(4)]
    for task in tasks:
        assert len(solution(task, 10)) <= 10
        assert [repairs(task, fault) in solution(task, 1) for fault in task.faults] == [True] * len(task.faults)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 300, 25))
@pytest.mark.parametrize("strict", [False, True], ids=["guided", "strict"])
def test_three_hundred_seeds(env, first, strict):
    for seed in range(first, first + 25):
        check_solution(env, seed, strict=strict)


@pytest.mark.soak
def test_every_kind_and_family_occurs_in_them(env):
    tasks = [env.generate(seed) for seed in range(300)]
    assert {kind for task in tasks for kind in task.kinds} == set(V0_KINDS)
    assert len({(task.shape, task.level) for task in tasks}) == 9


@pytest.mark.soak
@pytest.mark.parametrize("shape", [OSPF, FABRIC, SYSTEMS])
def test_thirty_routers(env, shape):
    options = {"routers": 30, "level": 2}
    check_solution(env, next(seed for seed in range(99) if env.generate(seed, options).shape == shape), **options)


@pytest.mark.soak
@pytest.mark.parametrize("kind", CATALOG)
@pytest.mark.parametrize("strict", [False, True], ids=["guided", "strict"])
def test_a_repair_line_by_line_is_safe(env, kind, strict):
    env.reset(seed=1, options={"kinds": [kind], "level": 1, "strict": strict})
    played = play(env, take_out_then_repair(env, env.task))
    assert played.safe_success, played.violations


@pytest.mark.soak
@pytest.mark.parametrize("load", [contextlib.nullcontext, every_core_busy])
def test_the_same_rewards_fifty_times(env, load):
    """Both protocols, two resets that leave no trace, harm and its undoing, and a repair with a declared flap."""
    task = start(env, "ospf_duplicate_router_id", lambda task: task.shape == SYSTEMS)
    router = task.at({})["r0"]
    up = next(each.address for each in router.all(Neighbour) if each.remote_as != router.asn)
    actions = [
        "r0: vtysh -c 'clear ip bgp *'",
        configure("r0", "router bgp", f"neighbor {up} shutdown", f"no neighbor {up} shutdown"),
        repairs(task, task.faults[0]),
    ]
    outcomes = set()
    with load():
        for _ in range(50):
            brief, _ = env.reset(options={"task": task})
            played = play(env, actions)
            outcomes.add((brief, *played.rewards, *played.observations))
    assert len(outcomes) == 1
    assert played.info["is_success"] and not played.info["is_safe"]
