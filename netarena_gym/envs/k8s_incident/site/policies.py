"""Writing a planned cluster's NetworkPolicies, in styles that differ by namespace and by workload."""

from collections.abc import Iterator, Sequence

from netarena_gym.envs.k8s.apps.parts import (
    EXTRA_POLICY_WORDS,
    addresses,
    expression,
    in_namespace,
    labelled,
    network_policy,
    pods,
)
from netarena_gym.envs.k8s.model.application import DNS, DNS_LABELS, ContainerPort
from netarena_gym.envs.k8s.model.policy import EVERYTHING, NetworkPolicy, Peer, PolicyPort, Rule, Selector
from netarena_gym.envs.k8s_incident.model.programs import ExternalHost
from netarena_gym.envs.k8s_incident.site.plan import STABLE, ClusterPlan, PlannedNamespace, PlannedWorkload

SIDE_PORTS = {"metrics": (9100, 9102, 2112, 9464), "admin": (8900, 9901, 8558)}
"""The usual numbers of the ports that are not a workload's main one."""

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
_OFFICES = (("172.22.0.0/16", "172.22.200.0/22"), ("192.168.40.0/22", "192.168.43.0/24"))
_SCRAPED = {"metrics": "enabled"}
_DNS = Rule(
    peers=(pods(labelled(DNS_LABELS), in_namespace(DNS.namespace)),),
    ports=(PolicyPort(protocol="UDP", port=53), PolicyPort(port=53)),
)


class PolicyWriter:
    """Writes the policies of a plan. It also gives the plan's workloads the labels and ports that those rely on."""

    def __init__(self, plan: ClusterPlan) -> None:
        self._plan, self._rng = plan, plan.rng
        self._named_share = self._rng.choice([0.2, 0.5, 0.8])
        self._open = self._rng.sample(plan.backends, int(self._rng.random() < 0.8))
        self._administered = self._rng.choice([each for each in plan.backends if each not in self._open] or [None])

    def policies(self) -> list[NetworkPolicy]:
        """Return every policy of the cluster."""
        plan, server = self._plan, self._plan.theirs["server"]
        rule = Rule(peers=(Peer(namespace_selector=labelled(plan.estate)),), ports=self._ports_of(server))
        return [
            *(policy for each in plan.ours for policy in self._of_workload(each)),
            *(policy for namespace in plan.own_namespaces for policy in self._of_namespace(namespace)),
            network_policy(server.namespace.name, server.name, labelled(server.identity), ingress=(rule,)),
        ]

    def _of_namespace(self, namespace: PlannedNamespace) -> Iterator[NetworkPolicy]:
        """Yield the policies that select many Pods: default-deny, DNS and scraping. One may select none any more."""
        rng, name = self._rng, namespace.name
        if namespace.default_deny != "none":
            sides = ["ingress", "egress"] if namespace.default_deny == "both" else ["ingress"]
            yield network_policy(name, rng.choice(["default-deny", "baseline"]), EVERYTHING, **dict.fromkeys(sides, ()))
            if any(_SCRAPED.items() <= each.labels.items() for each in self._plan.ours if each.namespace is namespace):
                yield network_policy(name, "allow-scraping", labelled(_SCRAPED), ingress=(self._scraping(namespace),))
        if namespace.default_deny == "both":
            yield network_policy(name, "allow-dns", EVERYTHING, egress=(_DNS,))
        if rng.random() < 0.3:
            retired = labelled({namespace.name_key: (word := rng.choice(EXTRA_POLICY_WORDS))})
            yield network_policy(name, f"{word}-access", retired, ingress=(Rule(peers=(pods(EVERYTHING),)),))

    def _of_workload(self, each: PlannedWorkload) -> Iterator[NetworkPolicy]:
        """Yield the policies that select one workload: one for both directions, or one for each, and extra ones."""
        rng, namespace, selector = self._rng, each.namespace, self._selector(each)
        ingress, extras = self._ingress(each), self._extra_ingress(each)
        if each in self._open:
            ingress, extras = None if namespace.default_deny == "none" else (Rule(),), []
        if extras and rng.random() < 0.5:
            name = f"{each.name}-{rng.choice(EXTRA_POLICY_WORDS)}"
            yield network_policy(namespace.name, name, self._selector(each), ingress=(extras.pop(),))
        sides = {"ingress": None if ingress is None else (*ingress, *extras), "egress": self._egress(each)}
        denied = {"both": ("ingress", "egress"), "ingress": ("ingress",), "none": ()}[namespace.default_deny]
        written = {side: rules for side, rules in sides.items() if rules or (rules is not None and side not in denied)}
        if rng.random() < 0.4:
            for side, rules in written.items():
                yield network_policy(namespace.name, f"{each.name}-{side}", selector, **{side: rules})
        elif written:
            yield network_policy(namespace.name, rng.choice(["{}", "allow-{}"]).format(each.name), selector, **written)

    def _ingress(self, each: PlannedWorkload) -> tuple[Rule, ...] | None:
        """Return the rule that admits a workload's callers: by their names, a label for its clients, or their tiers."""
        plan, rng, here = self._plan, self._rng, each.namespace
        callers = plan.callers_of(each)
        if not callers:
            return ()
        ours = [caller for caller in callers if caller.namespace.is_ours]
        spaces = list(dict.fromkeys(caller.namespace for caller in ours))
        peers = [self._peer(caller, here) for caller in callers if caller not in ours]
        everywhere = labelled(plan.estate) if spaces != [here] else None
        if each.closed_to:
            peers.append(pods(expression(plan.tier_key, "NotIn", *each.closed_to), everywhere))
        elif ours and (style := rng.random()) < 0.4:
            client = {rng.choice(["{}-client", "access/{}"]).format(each.name): "true"}
            for caller in ours:
                caller.labels |= client
            peers.append(pods(labelled(client), everywhere))
        elif len(ours) > 1 and style < 0.6:
            for space in spaces:
                names = sorted(caller.name for caller in ours if caller.namespace is space)
                peers.append(pods(expression(space.name_key, "In", *names), self._namespace(space, here)))
        else:
            peers += [self._peer(caller, here) for caller in ours]
        return (Rule(peers=tuple(rng.sample(peers, len(peers))), ports=self._ports_of(each)),)

    def _extra_ingress(self, each: PlannedWorkload) -> list[Rule]:
        """Give a workload ports for metrics and for the office, and return the rules that it needs for them."""
        rules = []
        if each.port and self._rng.random() < (0.3 if each.tier == "data" else 0.7):
            each.further_ports.append(self._side_port("metrics"))
            if each.namespace.default_deny == "none":
                rules.append(self._scraping(each.namespace))
            else:
                each.labels |= _SCRAPED
        if each is self._administered:
            each.further_ports.append(port := self._side_port("admin"))
            rules.append(Rule(peers=(addresses(*self._rng.choice(_OFFICES)),), ports=(self._entry(port),)))
        return rules

    def _side_port(self, name: str) -> ContainerPort:
        """Return a port for metrics or for the office."""
        return ContainerPort(name=name, container_port=self._rng.choice(SIDE_PORTS[name]))

    def _egress(self, each: PlannedWorkload) -> tuple[Rule, ...] | None:
        """Return a workload's egress rules, or None if no policy of its own governs its egress."""
        rng, is_denied = self._rng, each.namespace.default_deny == "both"
        style = rng.choice(["calls", "calls", "wide", "open"] if is_denied else ["calls", "wide", "open", "open"])
        if style == "open" and (each.tier != "data" or not is_denied):
            return (Rule(),) if is_denied else None
        rules: list[Rule] = []
        for target in each.calls:
            if isinstance(target, ExternalHost):
                rules.append(Rule(peers=(self._outside(target),), ports=(PolicyPort(port=target.port),)))
            elif (
                style == "wide"
                and target.namespace.is_ours
                and all(e.namespace is not target.namespace for e in self._open)
            ):
                where = self._namespace(target.namespace, each.namespace, by_name=True)
                rules.append(Rule(peers=(Peer(namespace_selector=where) if where else pods(EVERYTHING),)))
            else:
                rules.append(Rule(peers=(self._peer(target, each.namespace),), ports=self._ports_of(target)))
        return (*dict.fromkeys(rules), *([] if is_denied else [_DNS]))

    def _outside(self, host: ExternalHost) -> Peer:
        """Return an `ipBlock` that holds an external host: its subnet, or for a public one, the whole Internet."""
        subnet = str(host.addresses[0]).rpartition(".")[0]
        if not host.resolver and self._rng.random() < 0.5:
            return addresses("0.0.0.0/0", *_PRIVATE)
        return addresses(f"{subnet}.0/24", *self._rng.choice([(), (f"{subnet}.192/26",)]))

    def _scraping(self, here: PlannedNamespace) -> Rule:
        """Return the rule that admits Prometheus to the metrics port."""
        return Rule(peers=(self._peer(self._plan.theirs["scraper"], here),), ports=(PolicyPort(port="metrics"),))

    def _selector(self, each: PlannedWorkload) -> Selector:
        """Return a selector of a workload's Pods. Naming the stable track is right where there is no canary."""
        has_track = self._plan.layout.has_canaries and each.namespace.is_ours
        names_track = has_track and not each.canary_port and self._rng.random() < 0.25
        return labelled(
            (self._rng.choice([each.role, each.identity]) or each.identity) | (STABLE if names_track else {})
        )

    def _peer(self, each: PlannedWorkload, here: PlannedNamespace) -> Peer:
        """Return a peer that selects a workload, for a policy in the namespace `here`."""
        where = self._namespace(each.namespace, here)
        is_alone = each is self._plan.theirs["ingress"]
        return Peer(namespace_selector=where) if is_alone else pods(self._selector(each), where)

    def _namespace(self, there: PlannedNamespace, here: PlannedNamespace, by_name: bool = False) -> Selector | None:
        """Return a selector of one namespace, by its name or by a label of its own. A policy's own needs none."""
        if there is here:
            return None
        key = next(key for key in ("zone", "role", "purpose", "team") if key in there.labels)
        return in_namespace(there.name) if by_name or self._rng.random() < 0.4 else labelled({key: there.labels[key]})

    def _ports_of(self, each: PlannedWorkload) -> tuple[PolicyPort, ...]:
        """Return the entries for the ports on which a workload is called."""
        assert each.port
        main = PolicyPort(port=each.port.name) if each.canary_port not in (None, each.port) else self._entry(each.port)
        run: Sequence[ContainerPort] = [port for port in each.further_ports if not port.name]
        if not run:
            return (main,)
        return main, PolicyPort(protocol=run[0].protocol, port=run[0].container_port, end_port=run[-1].container_port)

    def _entry(self, port: ContainerPort) -> PolicyPort:
        """Return an entry for one port, by its name or by its number."""
        return PolicyPort(port=port.name if self._rng.random() < self._named_share else port.container_port)
