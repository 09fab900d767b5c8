from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.envs.linux.symptoms import describe, node_list
from netarena_gym.netmodel.flows import Flow
from tests.routing.blind import read_symptoms

HOSTS = [f"h{number}" for number in range(1, 13)]


def flow(source, target, protocol="icmp", allowed=True):
    port = 0 if protocol == "icmp" else 80
    return Flow(source, target, protocol, allowed, "10.0.0.2", port, "10.0.0.1", "10.0.0.2", port)


@given(
    st.sets(st.tuples(st.sampled_from(HOSTS), st.sampled_from(HOSTS), st.sampled_from(["icmp", "tcp"]), st.booleans()))
)
def test_grouping_loses_and_invents_nothing(failures):
    flows = [flow(*failure) for failure in failures if failure[0] != failure[1]]
    lines = describe(flows)
    assert read_symptoms("\n".join(lines)) == {(f.service, f.allowed, f.source, f.target) for f in flows}
    assert lines == describe(reversed(flows))


def test_a_cut_between_two_groups_is_one_block():
    flows = [flow(*pair) for one in HOSTS[:4] for other in HOSTS[4:] for pair in [(one, other), (other, one)]]
    assert describe(flows) == ["ping must work: h1-h4 <-> h5-h12"]


def test_node_lists_are_in_natural_order():
    assert node_list(["h10", "r0", "h9", "h2", "h11", "h1"]) == "h1,h2,h9-h11,r0"
