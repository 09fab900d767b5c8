"""Requests that change who may reach what."""

from typing import Any

from netarena_gym.envs.buildout.operations.base import FILTERS, Phase, RequestKind
from netarena_gym.envs.buildout.planner import OTHER_PORTS, matching, service_text
from netarena_gym.envs.linux.intents import Intent
from netarena_gym.netmodel.topology import Segment

_CHANCE_OF_AN_EXCEPTION = 0.7


class OpenService(RequestKind, name="open_service"):
    """Let one subnet through the firewall to one service."""

    family, phase = "access", Phase.OPEN
    reads_on_gateways = FILTERS[:2]

    def generate(self) -> None:
        """Start a service behind the firewall, and plan the rules that let one more subnet reach it."""
        planner, lan = self.planner, self.planner.policy.guarded
        server, service = planner.pick(planner.hosts(lan)), planner.new_service()
        clients = planner.pick(planner.unguarded)
        planner.offer_with_bystanders(lan, server, service)
        planner.ask(planner.intent([clients], server.node, service))
        planner.let_in(clients, lan, server, service)
        self.request(f"Let {clients.name} reach {service_text(server, service)}.", lan, clients, server)


class RestrictService(RequestKind, name="restrict_service"):
    """Close an open service to all but some subnets."""

    family, phase = "access", Phase.CLOSE
    reads_on_gateways = FILTERS[:1]

    def generate(self) -> None:
        """Start an open service, and plan rules that drop it for all but its own subnet and at most one other."""
        planner = self.planner
        lan = planner.pick(planner.unguarded)
        server, service = planner.pick(planner.hosts(lan)), planner.new_service()
        clients = planner.offer_with_bystanders(lan, server, service)
        clients.remove(planner.pick(clients))
        kept = planner.rng.sample(clients, min(len(clients), 1))
        planner.ask(planner.intent([lan, *kept], server.node, service))
        barred = [each for each in planner.lans if each not in (lan, *kept)]
        planner.ask(planner.intent(barred, server.node, service, allowed=False))
        exceptions = [{"source": each.subnet, **matching(server, service), "target": "ACCEPT"} for each in kept]
        planner.put_first(lan.gateway.node, *exceptions, {**matching(server, service), "target": "DROP"})
        names = " and ".join(each.name for each in (lan, *kept))
        self.request(f"Close {service_text(server, service)} to all but {names}.", lan, *kept, server)


class IsolateTenant(RequestKind, name="isolate_tenant"):
    """Cut a subnet off from all others, in both directions, often but for one service that it needs."""

    family, phase = "access", Phase.CLOSE
    reads_on_gateways = FILTERS[:1]

    def generate(self) -> None:
        """Pick a subnet (the tenant), and plan rules on its router that drop all its traffic but any exception."""
        planner = self.planner
        tenant = planner.pick(planner.unguarded)
        others = [lan for lan in planner.plan.cabling.inside if lan is not tenant]
        text = f"Isolate {tenant.name}: no traffic may pass between it and any other subnet, in either direction"
        planner.ask(*(denial for intent in planner.intents() for denial in self._denials(intent, tenant)))
        for service in (None, *OTHER_PORTS):
            planner.ask(planner.intent(others, tenant.name, service, allowed=False, without=None))
            for lan in filter(None, [*others, planner.plan.cabling.outside]):
                planner.ask(planner.intent([tenant], lan.name, service, allowed=False, without=None))
        dev = tenant.gateway.dev
        rules: list[dict[str, Any]] = [{"incoming": dev, "target": "DROP"}, {"outgoing": dev, "target": "DROP"}]
        homes = [lan for lan in planner.unguarded if lan is not tenant]
        needed = []
        if homes and planner.rng.random() < _CHANCE_OF_AN_EXCEPTION:
            home = planner.pick(homes)
            server, service = planner.pick(planner.hosts(home)), planner.new_service()
            planner.offer(home, server, service)
            planner.ask(planner.intent([tenant], server.node, service))
            calls = {"incoming": dev, **matching(server, service), "target": "ACCEPT"}
            rules = [{"outgoing": dev, "established": True, "target": "ACCEPT"}, calls, *rules]
            text += f", except that its hosts keep using {service_text(server, service)}"
            needed.append(server)
        planner.put_first(tenant.gateway.node, *rules)
        self.request(f"{text}. Within it, all stays as it is.", tenant, *needed)

    @staticmethod
    def _denials(intent: Intent, tenant: Segment) -> list[Intent]:
        """Return a denial of the part of an allowed intent that enters or leaves `tenant`, the subnet to isolate."""
        if intent.target in (tenant.name, *(port.node for port in tenant.hosts)):
            sources = tuple(lan for lan in intent.sources if lan != tenant.name)
        else:
            is_outbound = tenant.name in intent.sources and intent.target != tenant.gateway.node
            sources = (tenant.name,) if is_outbound else ()
        return [intent.model_copy(update={"sources": sources, "allowed": False})] if intent.allowed else []
