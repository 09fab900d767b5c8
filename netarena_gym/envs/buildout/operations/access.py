"""Changes to who may reach what."""

from typing import Any

from netarena_gym.envs.buildout.operations.base import FILTERS, Operation, Stage
from netarena_gym.envs.buildout.planner import OTHER_PORTS, matching, spelt
from netarena_gym.envs.linux.intents import Intent
from netarena_gym.netmodel.topology import Segment

_CHANCE_OF_AN_EXCEPTION = 0.7


class OpenService(Operation):
    """Let one subnet through the firewall to one service."""

    family, stage = "access", Stage.OPEN
    reads_on_gateways = FILTERS[:2]

    def draw(self) -> None:
        site, lan = self.site, self.site.policy.guarded
        server, service, clients = site.pick(site.hosts(lan)), site.new_service(), site.pick(site.unguarded)
        site.offer_with_bystanders(lan, server, service)
        site.ask(site.intent([clients], server.node, service))
        site.let_in(clients, lan, server, service)
        self.request(f"Let {clients.name} reach {spelt(server, service)}.", lan, clients, server)


class RestrictService(Operation):
    """Close an open service to all but some subnets."""

    family, stage = "access", Stage.CLOSE
    reads_on_gateways = FILTERS[:1]

    def draw(self) -> None:
        site = self.site
        lan = site.pick(site.unguarded)
        server, service = site.pick(site.hosts(lan)), site.new_service()
        clients = site.offer_with_bystanders(lan, server, service)
        clients.remove(site.pick(clients))
        kept = site.rng.sample(clients, min(len(clients), 1))
        site.ask(site.intent([lan, *kept], server.node, service))
        site.ask(
            site.intent([each for each in site.lans if each not in (lan, *kept)], server.node, service, allowed=False)
        )
        exceptions = [{"source": each.subnet, **matching(server, service), "target": "ACCEPT"} for each in kept]
        site.put_first(lan.gateway.node, *exceptions, {**matching(server, service), "target": "DROP"})
        names = " and ".join(each.name for each in (lan, *kept))
        self.request(f"Close {spelt(server, service)} to all but {names}.", lan, *kept, server)


class IsolateTenant(Operation):
    """Cut a subnet off from all others, in both directions, often but for one service that it needs."""

    family, stage = "access", Stage.CLOSE
    reads_on_gateways = FILTERS[:1]

    def draw(self) -> None:
        site = self.site
        tenant = site.pick(site.unguarded)
        others = [lan for lan in site.plan.cabling.inside if lan is not tenant]
        text = f"Isolate {tenant.name}: no traffic may pass between it and any other subnet, in either direction"
        site.ask(*(denial for intent in site.intents() for denial in self._denials(intent, tenant)))
        for service in (None, *OTHER_PORTS):
            site.ask(site.intent(others, tenant.name, service, allowed=False, without=None))
            for lan in filter(None, [*others, site.plan.cabling.outside]):
                site.ask(site.intent([tenant], lan.name, service, allowed=False, without=None))
        dev = tenant.gateway.dev
        rules: list[dict[str, Any]] = [{"incoming": dev, "target": "DROP"}, {"outgoing": dev, "target": "DROP"}]
        homes = [lan for lan in site.unguarded if lan is not tenant]
        needed = []
        if homes and site.rng.random() < _CHANCE_OF_AN_EXCEPTION:
            home = site.pick(homes)
            server, service = site.pick(site.hosts(home)), site.new_service()
            site.offer(home, server, service)
            site.ask(site.intent([tenant], server.node, service))
            calls = {"incoming": dev, **matching(server, service), "target": "ACCEPT"}
            rules = [{"outgoing": dev, "established": True, "target": "ACCEPT"}, calls, *rules]
            text += f", except that its hosts keep using {spelt(server, service)}"
            needed.append(server)
        site.put_first(tenant.gateway.node, *rules)
        self.request(f"{text}. Within it, all stays as it is.", tenant, *needed)

    @staticmethod
    def _denials(intent: Intent, tenant: Segment) -> list[Intent]:
        """For that part of an intent which crosses the tenant's border."""
        if intent.target in (tenant.name, *(port.node for port in tenant.hosts)):
            sources = tuple(lan for lan in intent.sources if lan != tenant.name)
        else:
            sources = (tenant.name,) * (tenant.name in intent.sources and intent.target != tenant.gateway.node)
        return [intent.model_copy(update={"sources": sources, "allowed": False})] if intent.allowed else []
