"""A NetworkPolicy and its parts, validated and defaulted as the API server does it."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, ConfigDict, Field, PlainValidator, model_validator
from pydantic.alias_generators import to_camel

from netarena_gym.core.task import TaskData
from netarena_gym.envs.k8s.model.ports import LAST_PORT, Protocol

Direction = Literal["ingress", "egress"]
DIRECTIONS: tuple[Direction, ...] = ("ingress", "egress")
NAMESPACE_LABEL = "kubernetes.io/metadata.name"
PEERS_FIELD = {"ingress": "from", "egress": "to"}

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def _must_match(pattern: str, what: str) -> Callable[[str], str]:
    """Return a validator that refuses a text which does not match `pattern`, as "not a valid `what`"."""
    spelling = re.compile(pattern)

    def check(text: str) -> str:
        """Return the text, or raise `ValueError` if it does not fit the pattern."""
        if not spelling.fullmatch(text):
            raise ValueError(f"{text!r} is not a valid {what}")
        return text

    return check


def _number_or_name(port: object) -> int | str:
    """Validate a port, which is a number or a port's name."""
    if type(port) is int and 1 <= port <= LAST_PORT:
        return port
    if isinstance(port, str) and re.fullmatch(r"(?=.*[a-z])[a-z0-9](?:[-a-z0-9]{0,13}[a-z0-9])?", port):
        return port
    raise ValueError(f"{port!r} is neither an unquoted number from 1 to {LAST_PORT} nor a port's name")


def _cidr(text: str) -> str:
    """Validate a range of addresses, which must have a prefix length."""
    if "/" not in text:
        raise ValueError(f"{text!r} lacks a prefix length, such as /32")
    ipaddress.ip_network(text, strict=False)
    return text


ObjectName = Annotated[str, AfterValidator(_must_match(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,252}", "name"))]
LabelKey = Annotated[str, AfterValidator(_must_match(rf"(?:[a-z0-9][-a-z0-9.]*/)?{_WORD}", "label key"))]
LabelValue = Annotated[str, AfterValidator(_must_match(f"(?:{_WORD})?", "label value"))]
Labels = dict[LabelKey, LabelValue]
PortNumber = Annotated[int, Field(strict=True, ge=1, le=LAST_PORT)]
PortOrName = Annotated[int | str, PlainValidator(_number_or_name)]
Cidr = Annotated[str, AfterValidator(_cidr)]


class K8sModel(TaskData):
    """The base of Kubernetes objects and their parts: immutable, with camelCase fields in JSON, as in a manifest."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        """Drop the fields that are null, so that they take their defaults."""
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    def but(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. The new values are not validated."""
        return self.model_copy(update=changes)


class Expression(K8sModel):
    """One entry of a selector's `matchExpressions`."""

    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[LabelValue, ...] = ()

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        """Demand values for `In` and `NotIn`, and refuse them for the other operators."""
        if bool(self.values) != self.operator.endswith("In"):
            raise ValueError(f"the operator {self.operator} {'takes no' if self.values else 'needs'} values")
        return self

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Return whether these labels meet this one expression."""
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(K8sModel):
    """A label selector. An empty one matches everything."""

    match_labels: Labels = {}  # noqa: RUF012
    match_expressions: tuple[Expression, ...] = ()

    def __hash__(self) -> int:
        return hash((frozenset(self.match_labels.items()), self.match_expressions))

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Return whether these labels meet all of the selector's labels and expressions."""
        return self.match_labels.items() <= labels.items() and all(e.matches(labels) for e in self.match_expressions)


EVERYTHING = Selector()


class IpBlock(K8sModel):
    """A range of addresses, less the ranges in its `except` list."""

    cidr: Cidr
    excepted: tuple[Cidr, ...] = Field(default=(), validation_alias="except", serialization_alias="except")


class Peer(K8sModel):
    """One entry of a rule's `from` or `to` list: a range of addresses, or a set of Pods."""

    ip_block: IpBlock | None = None
    namespace_selector: Selector | None = None
    pod_selector: Selector | None = None

    @model_validator(mode="after")
    def _addresses_or_pods(self) -> Self:
        """Demand either an `ipBlock` or selectors, and not both."""
        if bool(self.ip_block) == bool(self.namespace_selector or self.pod_selector):
            raise ValueError("a peer has either an ipBlock, or a podSelector, a namespaceSelector or both")
        return self


class PolicyPort(K8sModel):
    """One entry of a rule's `ports`: a number, a range, a name, or with no `port`, every port of the protocol."""

    protocol: Protocol = "TCP"
    port: PortOrName | None = None
    end_port: PortNumber | None = None

    @model_validator(mode="after")
    def _range_runs_upwards(self) -> Self:
        """Refuse an `endPort` unless the port is a number that is not above it."""
        if self.end_port and not (isinstance(self.port, int) and self.port <= self.end_port):
            raise ValueError("endPort needs a numeric port that is not above it")
        return self


class Rule(K8sModel):
    """An ingress or egress rule. With no peers it allows every peer, and with no ports every port."""

    peers: tuple[Peer, ...] = Field(default=(), validation_alias=AliasChoices("from", "to"))
    ports: tuple[PolicyPort, ...] = ()


class NamespacedObject(K8sModel):
    """An object that has a name inside a namespace."""

    namespace: ObjectName
    name: ObjectName

    @property
    def key(self) -> str:
        """Its `namespace/name`, by which the rest of the code refers to it."""
        return f"{self.namespace}/{self.name}"

    @property
    def kind(self) -> str:
        """The class's name, which for a NetworkPolicy or a Service is its kind in Kubernetes."""
        return type(self).__name__

    @property
    def reference(self) -> tuple[str, str]:
        """The kind and the key, which tell a NetworkPolicy from a Service of the same name."""
        return self.kind, self.key


class NetworkPolicy(NamespacedObject):
    """A Kubernetes NetworkPolicy."""

    pod_selector: Selector = EVERYTHING
    policy_types: tuple[Literal["Ingress", "Egress"], ...]
    ingress: tuple[Rule, ...] = ()
    egress: tuple[Rule, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_server_defaults(cls, data: Any) -> Any:
        """Default `policyTypes` as the API server does, and refuse `to` under ingress or `from` under egress."""
        if not isinstance(data, dict):
            return data
        for direction, other in (DIRECTIONS, DIRECTIONS[::-1]):
            rules = data.get(direction)
            if isinstance(rules, list) and any(isinstance(rule, dict) and PEERS_FIELD[other] in rule for rule in rules):
                raise ValueError(f"an {direction} rule has {PEERS_FIELD[direction]!r}, not {PEERS_FIELD[other]!r}")
        if data.get("policyTypes") or data.get("policy_types"):
            return data
        return {**data, "policyTypes": default_types(has_egress_rules=bool(data.get("egress")))}

    def governs(self, direction: Direction) -> bool:
        """Return whether the policy is in force for a direction. Its rules for any other are ignored."""
        return direction.capitalize() in self.policy_types

    def rules(self, direction: Direction) -> tuple[Rule, ...]:
        """Return the rules that are written for one direction, whether or not the policy governs it."""
        return self.ingress if direction == "ingress" else self.egress

    def spec(self) -> dict[str, Any]:
        """Return the `spec` of its manifest, as the API server stores it."""
        spec = {"podSelector": {}, **self.model_dump(mode="json", exclude_defaults=True, exclude={"namespace", "name"})}
        for direction in DIRECTIONS:
            for rule in spec.get(direction, ()):
                if "peers" in rule:
                    rule[PEERS_FIELD[direction]] = rule.pop("peers")
                if "ports" in rule:
                    rule["ports"] = [{"protocol": "TCP", **port} for port in rule.pop("ports")]
        return spec

    @classmethod
    def read(cls, namespace: str, name: str, spec: Mapping[str, Any]) -> Self:
        """Build a policy from the `spec` of a manifest."""
        return cls.model_validate({**spec, "namespace": namespace, "name": name})


def default_types(*, has_egress_rules: bool) -> tuple[str, ...]:
    """Return the `policyTypes` that the API server gives a policy which states none."""
    return ("Ingress", "Egress") if has_egress_rules else ("Ingress",)
