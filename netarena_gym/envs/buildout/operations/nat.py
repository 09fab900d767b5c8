"""Requests about traffic to and from the outside, through NAT."""

from netarena_gym.envs.buildout.operations.base import NAT, Phase, RequestKind
from netarena_gym.envs.buildout.planner import Planner, service_text
from netarena_gym.envs.linux.policy import NetworkService
from netarena_gym.netmodel.addresses import ANYWHERE
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.topology import Port, Segment

_OTHER_PUBLIC_PORTS = range(10000, 20000)


class _NatRequest(RequestKind):
    """The base of the kinds that change NAT on the edge router."""

    family, phase = "nat", Phase.OPEN
    reads_on_gateways = NAT


class OutsideAccess(_NatRequest, name="outside_access"):
    """Let one more subnet reach the outside through NAT, while another stays without."""

    def generate(self) -> None:
        """Start with two subnets barred from the outside, and plan the rules that let one of them out."""
        planner, outside, edge = self.planner, self.planner.outside, self.planner.outside.gateway
        lan, barred, *others = planner.rng.sample(planner.lans, len(planner.lans))
        everyone = planner.pick(planner.settings(edge.node, FirewallRule, _masquerades_everyone))
        established = planner.settings(edge.node, FirewallRule, lambda rule: rule.established and not rule.nft_table)
        replies = established[0] if established else FirewallRule(established=True, target="ACCEPT")

        def admitting(lan: Segment) -> list[FirewallRule]:
            """Return the two rules that let a subnet out: one masquerades its traffic, and one accepts it."""
            accept = FirewallRule(position=replies.position + 1, source=lan.subnet, outgoing=edge.dev, target="ACCEPT")
            return [everyone.model_copy(update={"source": lan.subnet}), accept]

        refusal = FirewallRule(position=replies.position + 2, outgoing=edge.dev, target="DROP")
        kept = [setting for setting in planner.start[edge.node] if setting not in (everyone, replies)]
        planner.set_start(edge.node, (*kept, replies, *(rule for each in others for rule in admitting(each)), refusal))
        for intent in planner.plan.intents:
            if intent.masqueraded_as:
                planner.ask(intent.model_copy(update={"sources": (lan.name,)}))
                planner.expect(intent.model_copy(update={"sources": (barred.name,), "allowed": False}))
        for rule in admitting(lan):
            planner.change(edge.node, add=rule)
        self.request(f"Let {lan.name} reach the outside.", lan, outside)


class PublishService(_NatRequest, name="publish_service"):
    """Publish an inside server's port at the outside address of the router, and nothing else."""

    def generate(self) -> None:
        """Start a service, and plan the firewall's opening and the DNAT rule that publish it."""
        planner, outside, edge = self.planner, self.planner.outside, self.planner.outside.gateway
        lan = planner.pick([planner.policy.guarded, planner.pick(planner.lans)])
        server, service = planner.pick(planner.hosts(lan)), planner.new_service()
        public = service._replace(port=planner.pick([service.port, planner.rng.choice(_OTHER_PUBLIC_PORTS)]))
        _serve_outside(planner, lan, server, service, public.port)
        forward = {"to_address": server.address, "to_port": service.port, **public._asdict()}
        planner.put_last(edge.node, chain="PREROUTING", destination=f"{edge.address}/32", target="DNAT", **forward)
        where = f"port {public.port} of {edge.node}'s outside address"
        self.request(f"Publish {service_text(server, service)} to the outside, as {where}.", lan, outside, server)


class MoveService(_NatRequest, name="move_service"):
    """Point a published port at another server, with no moment in which neither answers."""

    def generate(self) -> None:
        """Start a published service on a second server, and plan to point its DNAT rule there."""
        planner, outside, edge = self.planner, self.planner.outside, self.planner.outside.gateway
        published = planner.pick(intent for intent in planner.plan.intents if intent.published_port)
        old, service = planner.policy.guarded.port(published.target), NetworkService(published.protocol, published.port)
        rules = planner.settings(edge.node, FirewallRule)
        rule = planner.pick(each for each in rules if (each.to_address, each.to_port) == (old.address, service.port))
        lan = planner.pick([planner.policy.guarded, planner.pick(planner.lans)])
        server = planner.pick(port for port in planner.hosts(lan) if port != old)
        _serve_outside(planner, lan, server, service, rule.port)
        planner.change(edge.node, add=rule.model_copy(update={"to_address": server.address}), remove=rule)
        text = (
            f"The outside reaches {service_text(old, service)} as port {rule.port} of {edge.node}. "
            f"Move that to the same port on {server.node}. One of the two must answer at every moment."
        )
        self.request(text, lan, outside, server, old, relieved=old.node)


def _masquerades_everyone(rule: FirewallRule) -> bool:
    """Return whether a rule masquerades traffic from any source."""
    return rule.target == "MASQUERADE" and rule.source == ANYWHERE


def _serve_outside(planner: Planner, lan: Segment, server: Port, service: NetworkService, public_port: int) -> None:
    """Start a service, ask that the outside reach it at `public_port` only, and plan the firewall's opening."""
    outside = planner.outside
    published = {"published_address": outside.gateway.address}
    planner.offer_with_bystanders(lan, server, service)
    planner.expect(planner.intent([outside], server.node, service._replace(port=0), allowed=False, **published))
    planner.ask(planner.intent([outside], server.node, service, published_port=public_port, **published))
    planner.let_in(outside, lan, server, service)
